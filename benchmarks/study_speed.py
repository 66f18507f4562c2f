"""What studies and checks cost beyond sampling, in processor time, on simulated data."""

import resource
from concurrent.futures import ThreadPoolExecutor

from measuring import processor_timed, sampling_times

import covertly as cv

DESIGN = cv.design(set_size=[2, 4], cue_validity=[0.3, 0.5, 0.7, 0.9])
MODEL = cv.YesNo(b="free")


def recovery():
    """One fit at a time, in this process, so that its sampling can be timed from inside."""
    truth = {"values": {"sigma": 0.7, "b": 0.5, "lapse": 0.02}, "spread": {"sigma": 0.2, "b": 0.5, "criterion": 0.2}}
    with ThreadPoolExecutor(1) as executor:
        cv.recover(MODEL, DESIGN, trials=960, datasets=1, **truth, seed=0, executor=executor)  # compiles
        with sampling_times(processor_timed) as sampling:
            whole, _ = processor_timed(
                cv.recover, MODEL, DESIGN, trials=960, datasets=200, **truth, seed=1, executor=executor
            )
    print(
        f"200-fit recovery: {whole:.1f} s, of which sampling {sum(sampling):.1f} s; ratio {whole / sum(sampling):.2f}"
    )


def checks():
    observer, spread = cv.YesNo(sigma=0.7, b=0.5, lapse=0.02), {"sigma": 0.2, "b": 0.5, "criterion": 0.2}
    trials = observer.simulate(DESIGN, 2000, participants=30, spread=spread, seed=1)
    cv.fit(MODEL, trials.head(4000), seed=1, progress=False)  # compiles
    fitting, fit = processor_timed(cv.fit, MODEL, trials, seed=1, progress=False)
    loo, predictive = processor_timed(fit.loo)[0], processor_timed(fit.ppc)[0]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"30 people × 2,000 trials: fit {fitting:.1f} s, LOO {loo:.1f} s, predictive checks {predictive:.1f} s")
    print(f"checks / fit {(loo + predictive) / fitting:.2f}; peak memory {peak:.0f} MB")


if __name__ == "__main__":
    recovery()
    checks()
