"""From files as people save them to one trial table. Start at `files`."""
