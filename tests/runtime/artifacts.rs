//! Whether the tests have run every artifact, or in a brief run some artifact of every kernel.

use std::collections::HashSet;

use vulkern::__private::KERNELS;

#[test]
#[ignore = "it reads what all the other tests have recorded, so tool/test runs it last"]
fn every_artifact_is_reached() {
    let path = std::env::var_os("VULKERN_TEST_ARTIFACTS").expect("tool/test sets VULKERN_TEST_ARTIFACTS");
    let record = std::fs::read_to_string(path).unwrap();
    let reached: HashSet<_> = record.lines().filter_map(|line| line.split(' ').next()).collect();
    let (mut missed, mut beyond) = (Vec::new(), Vec::new());
    for (kernel, variant) in KERNELS.iter().flat_map(|kernel| kernel.variants.iter().map(move |v| (kernel, v))) {
        let name = format!("{} {} {:?}", kernel.name, variant.tier, variant.types);
        // These take the layout that NVIDIA's driver gives to fragments.
        let is_foreign = ["matmul_direct", "fragment_probe"].contains(&kernel.name)
            && !crate::fast().info().driver.contains("NVIDIA");
        if !variant.runs_on(crate::fast().info()) || is_foreign {
            beyond.push(name);
            continue;
        }
        let mut all = kernel.variants.iter().flat_map(|variant| [&variant.plain, &variant.checked]);
        if crate::common::is_brief() && all.any(|artifact| reached.contains(artifact.sha256)) {
            continue;
        }
        for (form, artifact) in [("plain", &variant.plain), ("checked", &variant.checked)] {
            // Only Audit sweeps, and it runs checked artifacts.
            if !reached.contains(artifact.sha256) && (kernel.name, form) != ("audit_sweep", "plain") {
                missed.push(format!("{name} {form}"));
            }
        }
    }
    if !beyond.is_empty() {
        crate::common::skip(&format!("the device cannot run {} variants:\n  {}", beyond.len(), beyond.join("\n  ")));
    }
    assert!(missed.is_empty(), "no test reached {} artifacts:\n  {}", missed.len(), missed.join("\n  "));
}
