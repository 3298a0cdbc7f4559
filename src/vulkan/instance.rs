//! The one Vulkan instance of the process.

use std::ffi::{CStr, CString};
use std::sync::{Arc, OnceLock};

use ash::vk;
use parking_lot::Mutex;

use crate::{Error, Result};

/// Held while anything is opened or closed: NVIDIA's driver crashes when threads do that at once.
pub static LIFETIMES: Mutex<()> = Mutex::new(());

pub const INSTALL_HINT: &str = "Install the Vulkan loader and your GPU's driver. On Debian and Ubuntu, \
    `apt install libvulkan1 mesa-vulkan-drivers` covers AMD, Intel and the CPU; on macOS, install MoltenVK";

/// Tried after the system's own name for the loader. macOS does not search Homebrew's folder, and MoltenVK installed
/// alone has no loader, but serves as one.
const OTHER_LIBRARIES: &[&str] = match cfg!(target_vendor = "apple") {
    true => &[
        "libvulkan.1.dylib",
        "/opt/homebrew/lib/libvulkan.1.dylib",
        "/usr/local/lib/libvulkan.1.dylib",
        "libMoltenVK.dylib",
        "/opt/homebrew/lib/libMoltenVK.dylib",
        "/usr/local/lib/libMoltenVK.dylib",
    ],
    false => &[],
};

/// An application's, or vulkern's own. That is never destroyed, since a tensor may outlive anything else in the process.
pub struct Instance {
    pub entry: ash::Entry,
    pub raw: ash::Instance,
}

impl Instance {
    pub fn shared() -> Result<&'static Arc<Self>> {
        static SHARED: OnceLock<Arc<Instance>> = OnceLock::new();
        let _lock = LIFETIMES.lock();
        if let Some(instance) = SHARED.get() {
            return Ok(instance);
        }
        let instance = Self::new().map_err(|why| Error::NoDevice { reason: format!("{why}. {INSTALL_HINT}") })?;
        Ok(SHARED.get_or_init(|| instance.into()))
    }

    fn new() -> Result<Self, String> {
        // SAFETY: the system's Vulkan loader is trusted, and stays loaded.
        let entry = unsafe {
            let other = || OTHER_LIBRARIES.iter().find_map(|path| ash::Entry::load_from(path).ok());
            ash::Entry::load().or_else(|error| other().ok_or(error))
        };
        let entry = entry.map_err(|e| format!("the Vulkan loader is missing ({e})"))?;
        let no_driver = |code| format!("no Vulkan driver started ({code:?})");
        // SAFETY: a query without arguments.
        let offered = names(&unsafe { entry.enumerate_instance_extension_properties(None) }.map_err(no_driver)?);
        let (flags, extension) = portability(&offered);
        let extensions: Vec<_> = extension.iter().map(|name| name.as_ptr()).collect();
        let application = vk::ApplicationInfo::default().engine_name(c"vulkern").api_version(vk::API_VERSION_1_3);
        let info = vk::InstanceCreateInfo::default()
            .flags(flags)
            .application_info(&application)
            .enabled_extension_names(&extensions);
        // SAFETY: `info` and all that it points to outlive the call.
        let raw = unsafe { entry.create_instance(&info, None) }.map_err(no_driver)?;
        Ok(Self { entry, raw })
    }
}

pub fn names(extensions: &[vk::ExtensionProperties]) -> Vec<CString> {
    extensions.iter().filter_map(|extension| extension.extension_name_as_c_str().ok()).map(CStr::to_owned).collect()
}

pub fn offers(offered: &[CString], name: &CStr) -> bool {
    offered.iter().any(|other| other.as_c_str() == name)
}

/// The loader hides MoltenVK unless it is asked for portability drivers.
fn portability(offered: &[CString]) -> (vk::InstanceCreateFlags, Option<&'static CStr>) {
    let name = ash::khr::portability_enumeration::NAME;
    match offers(offered, name) {
        true => (vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR, Some(name)),
        false => (vk::InstanceCreateFlags::empty(), None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn portability_is_enabled_exactly_when_offered() {
        let mut offered = vec![c"VK_KHR_surface".to_owned()];
        assert_eq!(portability(&offered), (vk::InstanceCreateFlags::empty(), None));
        offered.push(c"VK_KHR_portability_enumeration".to_owned());
        let enabled = (vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR, Some(c"VK_KHR_portability_enumeration"));
        assert_eq!(portability(&offered), enabled);
    }
}
