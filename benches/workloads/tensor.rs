//! Scans, sorts, indexing and random numbers.

use vulkern::{Device, Result, Rng, Tensor};

use crate::workload::{Setup, Workload, check, dot, host, last, on_device, on_device_after, random, sized};

pub const WORKLOADS: &[(&str, Setup)] = &[
    ("cumsum", cumsum),
    ("top-k", top_k),
    ("sort", sort),
    ("masked-select", masked_select),
    ("embedding", embedding),
    ("embedding-backward", embedding_backward),
    ("normal", normal),
];

const WIDTH: usize = 768;

fn cumsum(device: &Device) -> Result<Workload> {
    let x = random::<f32>(device, 1, [sized(device, 1 << 28, 1 << 18)])?;
    let add = |sum: &mut f64, x| {
        *sum += f64::from(x);
        Some(*sum)
    };
    check(&host(&x.cumsum(0)?.slice(0, .., 4099)?)?, x.to_vec()?.into_iter().scan(0.0, add).step_by(4099), 1e-4);
    Ok(on_device(device, move || x.cumsum(0)))
}

/// Checks the first values of a row in order, and that their indices lead to them.
fn check_order(row: &Tensor<f32>, values: &Tensor<f32>, indices: &Tensor<i32>, descending: bool) -> Result<()> {
    let row = host(row)?;
    let values = host(values)?;
    check(&values, indices.to_vec()?.into_iter().map(|index| row[index as usize]), 0.0);
    let mut sorted = row;
    sorted.sort_unstable_by(|a, b| if descending { b.total_cmp(a) } else { a.total_cmp(b) });
    check(&values, sorted.into_iter().take(values.len()), 0.0);
    Ok(())
}

fn top_k(device: &Device) -> Result<Workload> {
    let x = random(device, 1, [sized(device, 256, 2), 131_072])?;
    let (values, indices) = x.top_k(50, -1, true)?;
    check_order(&last(&x, 0)?, &last(&values, 0)?, &indices.slice(0, -1.., 1)?, true)?;
    Ok(on_device(device, move || x.top_k(50, -1, true)))
}

fn sort(device: &Device) -> Result<Workload> {
    let x = random(device, 1, [sized(device, 1 << 24, 1 << 16)])?;
    let (values, indices) = x.sort(0, false)?;
    check_order(&x, &values, &indices, false)?;
    Ok(on_device(device, move || x.sort(0, false)))
}

fn masked_select(device: &Device) -> Result<Workload> {
    let x = random::<f32>(device, 1, [sized(device, 1 << 26, 1 << 18)])?;
    let mask = x.relu()?.cast()?;
    check(&host(&x.masked_select(&mask)?)?, host(&x)?.into_iter().filter(|&x| x > 0.0), 0.0);
    Ok(on_device(device, move || x.masked_select(&mask)))
}

fn table_and_ids(device: &Device) -> Result<(Tensor<f32>, Tensor<i32>)> {
    let (rows, count) = sized(device, (50304, 65536), (393, 512));
    Ok((random(device, 1, [rows, WIDTH])?, Rng::new(device, 2)?.randint([count], 0, rows as i64)?))
}

fn embedding(device: &Device) -> Result<Workload> {
    let (table, ids) = table_and_ids(device)?;
    let id = ids.slice(0, -1.., 1)?.item()? as usize;
    check(&host(&last(&table.embedding(&ids)?, 0)?)?, host(&table.narrow(0, id, 1)?)?, 0.0);
    Ok(on_device(device, move || table.embedding(&ids)))
}

fn embedding_backward(device: &Device) -> Result<Workload> {
    let (table, ids) = table_and_ids(device)?;
    let table = table.requires_grad();
    let dy = random(device, 3, [ids.numel(), WIDTH])?;
    let mut expected = vec![0.0; table.shape()[0]];
    ids.to_vec()?.into_iter().zip(host(&last(&dy, 1)?)?).for_each(|(id, dy)| expected[id as usize] += dy);
    let gradient = table.embedding(&ids)?.backward_with(&dy)?.get(&table).expect("the table is tracked");
    check(&host(&last(&gradient, 1)?)?, expected, 1e-6);
    Ok(on_device_after(device, move || table.embedding(&ids), move |y| y.backward_with(&dy)))
}

fn normal(device: &Device) -> Result<Workload> {
    let rng = Rng::new(device, 1)?;
    let len = sized(device, 1 << 28, 1 << 18);
    let tail = host(&rng.normal::<f32>([len], 0.0, 1.0)?.slice(0, -(1 << 18).., 1)?)?;
    let moments = [tail.iter().sum(), dot(&tail, &tail)].map(|sum| sum / tail.len() as f64);
    check(&moments, [0.0, 1.0], 0.02);
    Ok(on_device(device, move || rng.normal::<f32>([len], 0.0, 1.0)))
}
