"""Factorisations and Fourier transforms."""

import torch
from cases import Input, fixture, normal, uniform
from torch import Tensor, linalg
from torch import view_as_real as real


def near(*shape: int) -> Input:
    """Matrices with singular values from 0.7 to 1.6, so that no error is magnified much."""

    def draw() -> Tensor:
        u, s, v = linalg.svd(normal(*shape)(), full_matrices=False)
        return u * torch.linspace(0.7, 1.6, s.shape[-1]) @ v

    return draw


def joined(*parts: Tensor) -> Tensor:
    return torch.cat([part.flatten() for part in parts])


def svd(a: Tensor) -> Tensor:
    """What does not depend on the vectors' signs."""
    u, s, v = linalg.svd(a, full_matrices=False)
    return joined(u @ v, u.square(), s)


def eigh(a: Tensor) -> Tensor:
    values, vectors = linalg.eigh(a)
    return joined(values, vectors.square())


with fixture("linalg") as case:
    case.higher("solve", lambda a, b: linalg.solve(a, b), a=near(2, 4, 4), b=normal(3, 1, 4, 2))
    case.higher("solve_vector", lambda a, b: linalg.solve(a, b), a=near(2, 4, 4), b=normal(4), orders=1)
    case.higher(
        "solve_triangular",
        lambda a, b: linalg.solve_triangular(a, b, upper=True)
        + linalg.solve_triangular(a, b, upper=False, unitriangular=True),
        a=uniform(2, 4, 4, low=1, high=2),
        b=normal(4, 3),
        orders=2,
    )
    case.higher("inv", lambda a: a.inverse(), a=near(2, 4, 4), orders=2)
    case.higher("det", lambda a: a.det(), a=near(5, 3, 3), orders=2)
    case.higher("slogdet", lambda a: torch.add(*a.slogdet()), a=near(5, 3, 3), orders=2)
    case.higher("cholesky", lambda a: linalg.cholesky(a @ a.mT), a=near(2, 4, 4), orders=2)
    case.higher("lu_tall", lambda a: joined(*linalg.lu(a)), a=near(2, 5, 3), orders=2)
    case.higher("qr_tall", lambda a: joined(*linalg.qr(a)), a=near(2, 5, 3), orders=2)
    case.higher("svd_tall", lambda a: svd(a), a=near(2, 5, 3), orders=1)
    case.higher("lu_wide", lambda a: joined(*linalg.lu(a)), a=near(2, 3, 5), orders=2)
    case.higher("qr_wide", lambda a: joined(*linalg.qr(a)), a=near(2, 3, 5), orders=2)
    case.higher("svd_wide", lambda a: svd(a), a=near(2, 3, 5), orders=1)
    case.higher("lu_square", lambda a: joined(*linalg.lu(a)), a=near(4, 4), orders=2)
    case.higher("qr_square", lambda a: joined(*linalg.qr(a)), a=near(4, 4), orders=2)
    case.higher("svd_square", lambda a: svd(a), a=near(4, 4), orders=1)
    case.higher("lstsq_tall", lambda a, b: linalg.pinv(a) @ b, a=near(2, 5, 3), b=normal(2, 5, 2), orders=2)
    case.higher("lstsq_wide", lambda a, b: linalg.pinv(a) @ b, a=near(2, 3, 5), b=normal(2, 3, 2), orders=1)
    case.higher("eigh", lambda a: eigh(a + a.mT), a=normal(2, 5, 5), orders=2)
    case.higher("cfft", lambda x: real(torch.fft.fft(torch.view_as_complex(x))), x=normal(2, 120, 2, std=0.1), orders=2)
    case.higher(
        "icfft_of_a_prime",
        lambda x: real(torch.fft.ifft(torch.view_as_complex(x), dim=0)),
        x=normal(67, 2, 2),
        orders=2,
    )
    case.higher("rfft", lambda x: real(torch.fft.rfft(x, dim=1)), x=normal(2, 14, 3), orders=1)
    case.higher(
        "irfft",
        lambda x: joined(*(torch.fft.irfft(torch.view_as_complex(x), n, d) for n, d in [(8, 1), (7, 1), (13, 0)])),
        x=normal(3, 5, 2),
        orders=1,
    )
    case.higher(
        "istft",
        lambda x, w: torch.istft(torch.view_as_complex(x), 8, 3, window=w),
        x=normal(2, 5, 6, 2),
        w=uniform(8, low=0.3, high=1),
        orders=1,
    )
