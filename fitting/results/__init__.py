"""All that is worked out from a fit's draws, and how a fit is saved."""
