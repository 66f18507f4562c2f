"""Whitening changes how the sampler moves, and not what it samples. All trials here are simulated."""

import ctypes

import numpy as np
import pytest

import covertly as cv
from covertly.fitting.problem import Problem
from covertly.fitting.sampling import sampler as sampling
from covertly.fitting.sampling.whitening import Whitening


@pytest.fixture(scope="module", params=[1, 4], ids=["one person", "group"])
def problem(request, cueing):
    spread = {"sigma": 0.25} if request.param > 1 else None
    trials = cv.YesNo(sigma=0.7, lapse=0.03).simulate(cueing, 600, participants=request.param, spread=spread, seed=1)
    return Problem(cv.YesNo(), trials)


def whitened(problem):
    """The density that nutpie would call, about the mode."""
    sampler = sampling.Sampler(problem, print)
    whitening = Whitening(sampler.density, sampler.coordinates.centre)
    model = whitening.for_nutpie(sampler._start)

    def evaluate(white):
        gradient, value = np.full(len(white), np.nan), np.empty(1)
        pointers = [each.ctypes.data_as(ctypes.POINTER(ctypes.c_double)) for each in (white, gradient, value)]
        failed = model.compiled_logp_func.ctypes(len(white), *pointers, model.user_data.ctypes.data)
        return value[0], gradient, failed

    np.testing.assert_allclose(whitening.positions(model.initial_point_func(3)), sampler._start(3), atol=1e-9)
    return whitening, evaluate


def test_the_white_density_is_the_plain_one_with_the_right_gradient(problem):
    whitening, evaluate = whitened(problem)
    white = np.random.default_rng(0).normal(0, 0.5, len(whitening.centre))
    value, gradient, failed = evaluate(white)
    assert not failed
    assert value == pytest.approx(whitening.density(whitening.positions(white))[0], rel=1e-12)
    differences = [(evaluate(white + h)[0] - evaluate(white - h)[0]) / 2e-5 for h in 1e-5 * np.eye(len(white))]
    np.testing.assert_allclose(gradient, differences, rtol=1e-4, atol=1e-4)
    assert evaluate(white * np.nan)[2] > 0


def test_a_normal_posterior_becomes_a_standard_one(problem):
    coordinates, rng = sampling.Sampler(problem, print).coordinates, np.random.default_rng(0)
    person = np.r_[[-1] * coordinates.offsets.start, np.arange(coordinates.shape[0]).repeat(coordinates.shape[1])]
    # Each row ties one participant to the group.
    rows = rng.normal(size=(500, len(person))) * ((person == rng.integers(0, person[-1] + 1, (500, 1))) | (person < 0))

    def density(position):
        return 0.0, -rows.T @ rows @ position

    density.coordinates = coordinates
    matrix = Whitening(density, rng.normal(size=(2, 3, len(person)))).matrix.toarray()
    np.testing.assert_allclose(matrix.T @ rows.T @ rows @ matrix, np.eye(len(person)), atol=1e-8)


def test_the_posterior_is_the_same_with_and_without_it(problem, monkeypatch):
    plain = cv.Fit.converge(problem, 1, chains=2, cores=1, draws=3000)
    monkeypatch.setattr(sampling, "_MANY_COLUMNS", 1)
    white = cv.Fit.converge(problem, 1, chains=2, cores=1, draws=3000)
    plain, white = (each.summary()[["lower", "median", "upper"]].to_numpy() for each in (plain, white))
    error = abs(white - plain) / (plain[:, 2:] - plain[:, :1])
    assert 0 < error[:, 1].max() < 0.03
    assert error.max() < 0.1


def test_many_coefficients_get_more_draws_if_they_fit_in_memory(problem, monkeypatch):
    sampler = sampling.Sampler(problem, print)
    assert sampler.first_effort(4) == (1000, 300, 0.9)
    monkeypatch.setattr(sampling, "_MANY_COLUMNS", 1)
    assert sampler.first_effort(4) == (2000, 300, 0.95)
    monkeypatch.setattr(sampling, "_MOST_NUMBERS", 100)
    assert sampler.first_effort(4) == (1000, 300, 0.95)
