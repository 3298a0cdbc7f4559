//! The pipeline cache on disk, when its file is damaged and when its folder takes none.

use std::path::Path;

use vulkern::{Device, Result};

use crate::{open, refused, vector};

/// A device that has compiled a pipeline, and got the right result from it.
fn used(folder: &Path) -> Result<Device> {
    let device = open(|options| options.cache_dir(Some(folder.into())).test_rounding(false))?;
    assert_eq!(vector(&device, &[1, 2])?.add(2)?.to_vec()?, [3, 4]);
    Ok(device)
}

#[test]
fn a_damaged_pipeline_cache_is_ignored() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let run = |folder: &Path| used(folder).map(drop);
    run(folder.path())?;
    let files: Vec<_> = folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    let [file] = &files[..] else { panic!("expected one file, got {files:?}") };
    let whole = std::fs::read(file).unwrap();
    let flipped = |at: usize| [&whole[..at], &[!whole[at]], &whole[at + 1..]].concat();
    // After our 32 bytes, Vulkan's header has the vendor at byte 8.
    for damaged in [Vec::new(), whole[..whole.len() / 2].to_vec(), flipped(whole.len() - 1), flipped(32 + 8)] {
        std::fs::write(file, &damaged).unwrap();
        run(folder.path())?;
        assert_ne!(std::fs::read(file).unwrap(), damaged, "it is written afresh");
    }
    run(folder.path())
}

#[test]
fn a_read_only_folder_fails_only_the_save() -> Result<()> {
    let (folder, file) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let mut permissions = folder.path().metadata().unwrap().permissions();
    permissions.set_readonly(true);
    std::fs::set_permissions(folder.path(), permissions).unwrap();
    // The superuser writes whatever the permissions say, but nobody can below a file.
    let binding = tempfile::tempfile_in(folder.path()).is_err().then(|| folder.path().to_owned());
    for place in binding.into_iter().chain([file.path().join("below")]) {
        refused(used(&place)?.save_pipeline_cache(), &["pipelines-", "cannot be written"]);
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    Ok(())
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_folder_fails_only_the_save_and_keeps_the_last_cache() -> Result<()> {
    use crate::process::{fill_the_disk, role, run_with_a_disk_to_fill};

    if let Some(folder) = role() {
        let device = used(folder.as_ref())?;
        fill_the_disk(40);
        refused(device.save_pipeline_cache(), &["pipelines-", "cannot be written"]);
        return Ok(());
    }
    let folder = tempfile::tempdir().unwrap();
    let files = || folder.path().read_dir().unwrap().map(|entry| std::fs::read(entry.unwrap().path()).unwrap());
    let device = used(folder.path())?;
    device.save_pipeline_cache()?;
    let saved: Vec<_> = files().collect();
    run_with_a_disk_to_fill(folder.path());
    assert!(saved.len() == 1 && files().eq(saved));
    Ok(())
}
