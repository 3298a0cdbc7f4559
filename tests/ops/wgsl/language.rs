//! The parts of WGSL that kernels for WebGPU rely on.

use vulkern::wgsl::Module;
use vulkern::{Error, Tensor, Tier, f16};

use super::{SCALE, compile, vector};
use crate::common::{both_modes, devices, on, skip};

#[test]
fn accesses_out_of_bounds_read_zero_and_write_nothing() {
    on(both_modes(), |device| {
        let (x, y) = (vector(device, &[1.0f32; 16])?, vector(device, &[9.0f32; 8])?);
        let (scale, x, part) = (compile(device, SCALE)?, x.narrow(0, 0, 3)?, y.narrow(0, 0, 5)?);
        scale.bindings().tensor("x", &x).tensor("y", &part).value("factor", &2.0f32).launch([100, 1, 1])?;
        assert_eq!(y.to_vec()?, [2.0, 2.0, 2.0, 0.0, 0.0, 9.0, 9.0, 9.0]);
        Ok(())
    });
}

#[test]
fn atomics_count_and_stay_in_bounds() {
    let source = "
    @group(0) @binding(0) var<storage> ids: array<u32>;
    @group(0) @binding(1) var<storage, read_write> counts: array<atomic<u32>>;
    var<workgroup> own: array<atomic<u32>, 8>;
    @compute @workgroup_size(64)
    fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
        atomicAdd(&own[ids[id.x]], 1u);
        workgroupBarrier();
        if lane < 8 { atomicAdd(&counts[lane], atomicLoad(&own[lane])); }
    }";
    let ids: Vec<u32> = (0..6400).map(|i| i * i % 7).collect();
    let expected: Vec<u32> = (0..8).map(|bin| ids.iter().filter(|&&id| id == bin).count() as u32).collect();
    on(both_modes(), |device| {
        let (kernel, ids) = (compile(device, source)?, vector(device, &ids)?);
        let count = |bins| {
            let counts = Tensor::<u32>::zeros(device, [8])?;
            kernel.bindings().tensor("ids", &ids).tensor("counts", &counts.narrow(0, 0, bins)?).launch([100, 1, 1])?;
            counts.to_vec()
        };
        assert_eq!(count(8)?, expected);
        assert_eq!(count(2)?[2..], [0; 6]);
        Ok(())
    });
}

#[test]
fn grids_and_workgroups_have_three_axes_and_structs_their_layout() {
    let source = "
    struct Settings { step: vec3u, bias: f32 }
    struct Output { groups: vec3u, cells: array<u32> }
    @group(0) @binding(0) var<uniform> settings: Settings;
    @group(0) @binding(1) var<storage, read_write> out: Output;
    @compute @workgroup_size(2, 1, 2)
    fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
        out.cells[dot(id, settings.step)] = id.x + 10 * id.y + 100 * id.z + u32(settings.bias);
        if all(id == vec3u()) { out.groups = groups; }
    }";
    let cells = (0..24).map(|i| i % 2 + 10 * (i / 2 % 3) + 100 * (i / 6) + 1000);
    let expected: Vec<u32> = [1, 3, 2].into_iter().chain(cells).collect();
    on(both_modes(), |device| {
        let (out, settings) = (Tensor::<u32>::zeros(device, [27])?, [1, 2, 6, 1000f32.to_bits()]);
        compile(device, source)?.bindings().value("settings", &settings).tensor("out", &out).launch([1, 3, 2])?;
        assert_eq!(out.to_vec()?, expected);
        Ok(())
    });
}

#[test]
fn workgroup_memory_holds_structs_and_starts_as_zeros() {
    let source = "
    struct Cell { count: u32, turn: mat2x2f }
    @group(0) @binding(0) var<storage, read_write> y: array<vec2f>;
    var<workgroup> cells: array<Cell, 4>;
    @compute @workgroup_size(4) fn main(@builtin(local_invocation_index) i: u32, @builtin(workgroup_id) group: vec3u) {
        cells[i] = Cell(cells[i].count + i, mat2x2f(0, 1, -1, 0));
        workgroupBarrier();
        let other = cells[3 - i];
        y[4 * group.x + i] = other.turn * vec2f(f32(other.count), 1);
    }";
    on(both_modes(), |device| {
        let y = Tensor::<f32>::empty(device, [500, 4, 2])?;
        compile(device, source)?.bindings().tensor("y", &y).launch([500, 1, 1])?;
        assert_eq!(y.to_vec()?, [-1.0, 3.0, -1.0, 2.0, -1.0, 1.0, -1.0, 0.0].repeat(500));
        Ok(())
    });
}

#[test]
fn overrides_go_by_name_or_id_and_have_defaults() {
    let source = "
    @id(7) override gain: f32;
    override flip = false;
    override twice = 2.0 * gain;
    @group(0) @binding(0) var<storage, read_write> y: f32;
    @compute @workgroup_size(1) fn main() { y = select(twice, -twice, flip); }";
    let module = Module::new(source).unwrap();
    on(both_modes(), |device| {
        let run = |overrides: &[(&str, f64)]| {
            let y = Tensor::<f32>::empty(device, [])?;
            module.kernel(device, "main", overrides)?.bindings().tensor("y", &y).launch([1, 1, 1])?;
            y.item()
        };
        assert_eq!([run(&[("gain", 1.5)])?, run(&[("7", 4.0), ("flip", 1.0)])?], [3.0, -8.0]);
        for bad in [&[][..], &[("gain", 1.0), ("gian", 1.0)], &[("gain", f64::NAN)]] {
            assert!(matches!(run(bad), Err(Error::Argument { argument: "overrides", .. })), "{bad:?}");
        }
        Ok(())
    });
}

/// Generators such as tinygrad declare every buffer writable, a uniform that may go unused, and bytes as atomic words.
#[test]
fn a_generated_kernel_runs() {
    let source = "\u{feff}@group(0) @binding(0)\r\nvar<uniform> INFINITY : f32;\r
    @group(0) @binding(1)var<storage,read_write>out:array<atomic<u32>>;
    @group(0) @binding(2)var<storage,read_write>a:array<atomic<u32>>;
    @group(0) @binding(3)var<storage,read_write>b:array<atomic<u32>>;
    @compute @workgroup_size(2) fn main(@builtin(local_invocation_id) l: vec3<u32>) {
        atomicOr(&out[l.x], atomicLoad(&a[l.x]) + atomicLoad(&b[l.x]));
    }";
    on(both_modes(), |device| {
        let (x, y) = (vector(device, &[1u8, 2, 3, 4, 5, 6, 7, 8])?, Tensor::<u8>::zeros(device, [8])?);
        let kernel = compile(device, source)?;
        kernel.bindings().value(0, &f32::INFINITY).tensor(1, &y).tensor(2, &x).tensor(3, &x).launch([1, 1, 1])?;
        assert_eq!(y.to_vec()?, [2, 4, 6, 8, 10, 12, 14, 16]);
        Ok(())
    });
}

#[test]
fn halves_and_subgroups_run_where_the_device_has_them() {
    let halves = "enable f16;
    @group(0) @binding(0) var<storage, read_write> x: array<f16>;
    @compute @workgroup_size(4) fn main(@builtin(local_invocation_index) i: u32) { x[i] *= 0.5h; }";
    let subgroups = "enable subgroups;
    @group(0) @binding(0) var<storage, read_write> total: atomic<u32>;
    @compute @workgroup_size(128)
    fn main(@builtin(local_invocation_index) i: u32, @builtin(subgroup_invocation_id) lane: u32) {
        let sum = subgroupAdd(i);
        if lane == 0 { atomicAdd(&total, sum); }
    }";
    on(devices(), |device| {
        if !device.info().has(Tier::Subgroup) {
            for source in [halves, subgroups] {
                assert!(matches!(compile(device, source), Err(Error::Unsupported { .. })));
            }
            return Ok(());
        }
        let total = vector(device, &[0u32])?;
        compile(device, subgroups)?.bindings().tensor(0, &total).launch([1, 1, 1])?;
        assert_eq!(total.item()?, 127 * 64);

        let x = vector(device, &[1.0, -3.0, 8.0, 6.0].map(f16::from_f32))?;
        match compile(device, halves) {
            Err(Error::Unsupported { .. }) if !device.info().has(Tier::CooperativeMatrix) => skip("no f16 arithmetic"),
            kernel => {
                kernel?.bindings().tensor(0, &x.narrow(0, 0, 3)?).launch([1, 1, 1])?;
                assert_eq!(x.to_vec()?, [0.5, -1.5, 4.0, 6.0].map(f16::from_f32));
            }
        }
        Ok(())
    });
}
