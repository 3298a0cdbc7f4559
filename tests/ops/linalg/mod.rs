//! Factorisations and Fourier transforms.

mod blocked;

use crate::harness::*;

fn joined(parts: &[Tensor<f32>]) -> Result<Tensor<f32>> {
    Tensor::concat(&parts.iter().map(|part| part.flatten(0, -1)).collect::<Result<Vec<_>>>()?, 0)
}

higher_cases! {
    solve: |a, b| a.solve(&b);
    solve_vector: |a, b| a.solve(&b);
    solve_triangular: |a, b| a.solve_triangular(&b, true, false)?.add(a.solve_triangular(&b, false, true)?);
    inv: |a| a.inv();
    det: |a| a.det();
    slogdet: |a| a.slogdet().and_then(|(sign, size)| sign + size);
    cholesky: |a| a.matmul(&a.transpose(1, 2)?)?.cholesky();
    lu_tall: |a| a.lu().and_then(|(p, l, u)| joined(&[p, l, u]));
    qr_tall: |a| a.qr().and_then(|(q, r)| joined(&[q, r]));
    svd_tall: |a| a.svd().and_then(|(u, s, v)| joined(&[u.matmul(&v)?, u.square()?, s]));
    lu_wide: |a| a.lu().and_then(|(p, l, u)| joined(&[p, l, u]));
    qr_wide: |a| a.qr().and_then(|(q, r)| joined(&[q, r]));
    svd_wide: |a| a.svd().and_then(|(u, s, v)| joined(&[u.matmul(&v)?, u.square()?, s]));
    lu_square: |a| a.lu().and_then(|(p, l, u)| joined(&[p, l, u]));
    qr_square: |a| a.qr().and_then(|(q, r)| joined(&[q, r]));
    svd_square: |a| a.svd().and_then(|(u, s, v)| joined(&[u.matmul(&v)?, u.square()?, s]));
    lstsq_tall: |a, b| a.lstsq(&b);
    lstsq_wide: |a, b| a.lstsq(&b);
    eigh: |a| a.add(a.transpose(1, 2)?)?.eigh().and_then(|(values, vectors)| joined(&[values, vectors.square()?]));
    cfft: |x| x.cfft(1);
    icfft_of_a_prime: |x| x.icfft(-2);
    rfft: |x| x.rfft(1);
    irfft: |x| joined(&[x.irfft(8, 1)?, x.irfft(7, 1)?, x.irfft(13, 0)?]);
    istft: |x, w| x.istft(&w, 3, true);
}

/// a·b in `f64`.
fn product(a: &Tensor<f32>, b: &Tensor<f32>) -> Result<Array> {
    let (a, b) = (Array::read(a)?, Array::read(b)?);
    let (inner, columns) = (b.shape[0], b.shape[1]);
    let element = |at: &[usize]| (0..inner).map(|k| a.values[at[0] * inner + k] * b.values[k * columns + at[1]]).sum();
    Ok(Array::from_fn(&[a.shape[0], columns], element))
}

#[test]
fn larger_and_degenerate_matrices_are_rebuilt_in_a_replay() {
    const SIDE: usize = 33;
    on([both_modes()[1]], |device| {
        let a = Tensor::<f32>::zeros(device, [SIDE, SIDE])?;
        let graph = device.capture(|| Ok((a.svd()?, a.eigh()?, a.qr()?, a.lu()?)))?;
        let identity = Tensor::<f32>::eye(device, SIDE, SIDE)?;
        let entries: [fn(f64, f64) -> f64; 4] = [
            |i, j| (i * j + (i + j).powi(3)).sin(),
            |i, j| 1e25 * (i + j),
            |i, j| 1.0 / (1.0 + i + j),
            |i, j| f64::from(i == j && i > 9.0) * (1.0 - 2.0 * (i % 2.0)),
        ];
        for entry in entries {
            a.copy_from(
                &Array::from_fn(&[SIDE, SIDE], |at| entry(at[0] as f64, at[1] as f64))
                    .upload::<f32>(device, Layout::Contiguous)?,
            )?;
            graph.replay()?;
            let ((u, s, vt), (values, vectors), (q, r), (p, lower, upper)) = graph.output();
            // An error may grow with the side, in units of the rounding.
            let tolerance = Tolerance::Through(4.0 * SIDE as f64 * f64::from(f32::EPSILON));
            expect("svd", &a, &product(&u.mul(s)?, vt)?, tolerance)?;
            expect("eigh", &a, &product(&vectors.mul(values)?, &vectors.transpose(0, 1)?)?, tolerance)?;
            expect("qr", &a, &product(q, r)?, tolerance)?;
            expect("lu", &a, &product(&p.matmul(lower)?, upper)?, tolerance)?;
            for basis in [u, vt, vectors, q] {
                expect("a basis", &identity, &product(&basis.transpose(0, 1)?, basis)?, tolerance)?;
            }
        }
        Ok(())
    });
}

#[test]
fn a_bad_matrix_is_named() {
    on(both_modes(), |device| {
        let a = vector::<f32>(device, &[2.0, 1.0, 1.0, 2.0, 1.0, 2.0, 2.0, 4.0])?.reshape([2, 2, 2])?;
        for (op, result) in [("solve", a.solve(&a)?), ("inv", a.inv()?), ("cholesky", a.cholesky()?)] {
            let message = result.to_vec().unwrap_err().to_string();
            assert!(message.starts_with(op) && message.contains("item 1"), "{message}");
        }
        assert_eq!(a.det()?.to_vec()?, [3.0, 0.0]);
        let spectra = Tensor::ones(device, [2, 3, 2])?;
        refused!(spectra.istft(&vector(device, &[0.0, 1.0])?, 2, false)?.to_vec(), Argument, "istft");
        expect_values(&spectra.rfft(0)?.irfft(2, 0)?, &[1.0; 12])
    });
    refused!(ones([2, 3]).inv(), Shape, "inv");
    refused!(ones([3]).svd(), Shape, "svd");
    refused!(ones([2, 2]).solve(&ones([3])), Shape, "solve");
    refused!(ones([4, 3]).cfft(0), Shape, "cfft");
    refused!(ones([4, 2]).cfft(1), Axis, "cfft");
    refused!(ones([4, 2]).irfft(0, 0), Argument, "irfft");
}

#[test]
fn empty_and_single_elements_pass() -> Result<()> {
    for shape in [[0, 2, 2], [2, 0, 0], [2, 1, 1]] {
        let a = ones(shape);
        for same in [a.inv()?, a.cholesky()?, a.lu()?.2, a.qr()?.1, a.svd()?.0, a.eigh()?.1] {
            assert_eq!((same.shape(), same.to_vec()?), (&shape[..], vec![1.0; a.numel()]));
        }
        assert_eq!(a.det()?.to_vec()?, vec![1.0; shape[0]]);
    }
    Ok(())
}

#[test]
fn each_matrix_of_a_batch_may_have_its_own_vector() -> Result<()> {
    let device = both_modes()[0];
    // With as many matrices as rows, the vectors could pass for one matrix.
    for batch in [2, 3] {
        let scales = Tensor::<f32>::arange(device, 1, batch + 1, 1)?.unsqueeze(1)?;
        let a = scales.expand([batch, 2])?.diag_embed(0)?;
        let x = Tensor::<f32>::arange(device, 0, 2 * batch, 1)?.reshape([batch, 2])?;
        let b = x.mul(&scales)?;
        for got in [a.solve(&b)?, a.lstsq(&b)?] {
            assert_eq!(got.shape(), x.shape());
            expect("x", &got, &Array::read(&x)?, Tolerance::Through(1e-6))?;
        }
    }
    Ok(())
}
