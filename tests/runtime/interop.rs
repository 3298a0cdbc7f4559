//! A device on an application's own, which shares buffers and semaphores with it.

use std::sync::Arc;

use vulkern::interop::ash::{self, vk};
use vulkern::interop::{ForeignBuffer, QueueId, RawDevice, Requirements};
use vulkern::{Device, DeviceOptions, Mode, Result, Tensor, Tier};

use crate::common::options;
use crate::{fast, refused, vector};

const QUEUE: QueueId = QueueId { family: 0, index: 0 };

/// It destroys its objects when it is dropped, and the validation layer reports any that vulkern has left or destroyed.
pub struct Application {
    instance: ash::Instance,
    physical: vk::PhysicalDevice,
    raw: ash::Device,
    pub semaphore: vk::Semaphore,
    _entry: ash::Entry,
}

impl Application {
    /// `edit` may switch features off again.
    pub fn open(
        options: DeviceOptions,
        queue: QueueId,
        edit: impl Fn(&mut vk::PhysicalDeviceVulkan12Features, &mut vk::PhysicalDeviceVulkan13Features),
    ) -> Result<(Arc<Self>, Device)> {
        // SAFETY: the handles belong together, and the owner keeps them alive.
        unsafe {
            let entry = ash::Entry::load().unwrap();
            let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_3);
            let instance =
                entry.create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None).unwrap();
            let physical = instance.enumerate_physical_devices().unwrap()[fast().info().index];
            let mut requirements = Requirements::new(&entry, &instance, physical)?;
            assert!(requirements.features().contains(&"bufferDeviceAddress"), "{requirements:?}");

            let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
            let (mut older, mut newer) =
                (vk::PhysicalDeviceVulkan12Features::default(), vk::PhysicalDeviceVulkan13Features::default());
            let (own_older, own_newer) = (&raw mut older, &raw mut newer);
            let info = vk::DeviceCreateInfo::default()
                .queue_create_infos(&queues)
                .push_next(&mut *own_older)
                .push_next(&mut *own_newer);
            let info = requirements.add_to(info);
            edit(&mut *own_older, &mut *own_newer);
            let raw = instance.create_device(physical, &info, None).unwrap();
            let mut timeline = vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
            let semaphore =
                raw.create_semaphore(&vk::SemaphoreCreateInfo::default().push_next(&mut timeline), None).unwrap();
            let own = Arc::new(Self { instance, physical, raw, semaphore, _entry: entry.clone() });
            let shared = RawDevice::new(&entry, &own.instance, physical, &own.raw, &info, queue).owner(own.clone());
            Ok((own.clone(), Device::from_raw(shared, options)?))
        }
    }

    pub fn plain(options: DeviceOptions) -> Result<(Arc<Self>, Device)> {
        Self::open(options, QUEUE, |_, _| {})
    }

    /// Holds the device's later work back until the gate is dropped.
    pub fn gate<'a>(&'a self, device: &Device) -> Result<Gate<'a>> {
        let value = self.value() + 1;
        // SAFETY: the gate signals it from the host.
        unsafe { device.wait_for(self.semaphore, value) }.map(|()| Gate(self, value))
    }

    fn value(&self) -> u64 {
        // SAFETY: the semaphore is this device's.
        unsafe { self.raw.get_semaphore_counter_value(self.semaphore) }.unwrap()
    }

    /// In the host's memory.
    fn buffer(self: &Arc<Self>, bytes: u64) -> (ForeignBuffer, *mut u32) {
        struct Owned(Arc<Application>, vk::Buffer, vk::DeviceMemory);
        impl Drop for Owned {
            fn drop(&mut self) {
                // SAFETY: vulkern drops its owner only when no work refers to the buffer.
                unsafe {
                    self.0.raw.destroy_buffer(self.1, None);
                    self.0.raw.free_memory(self.2, None);
                }
            }
        }
        type Use = vk::BufferUsageFlags;
        let usage = Use::STORAGE_BUFFER | Use::SHADER_DEVICE_ADDRESS | Use::TRANSFER_SRC | Use::TRANSFER_DST;
        // SAFETY: the memory suits the buffer, and can be mapped.
        unsafe {
            let buffer =
                self.raw.create_buffer(&vk::BufferCreateInfo::default().size(bytes).usage(usage), None).unwrap();
            let needs = self.raw.get_buffer_memory_requirements(buffer);
            let types = self.instance.get_physical_device_memory_properties(self.physical).memory_types;
            let mapped = vk::MemoryPropertyFlags::HOST_VISIBLE | vk::MemoryPropertyFlags::HOST_COHERENT;
            let suits =
                |&at: &u32| needs.memory_type_bits >> at & 1 == 1 && types[at as usize].property_flags.contains(mapped);
            let mut flags = vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
            let info = vk::MemoryAllocateInfo::default()
                .allocation_size(needs.size)
                .memory_type_index((0..32).find(suits).unwrap());
            let memory = self.raw.allocate_memory(&info.push_next(&mut flags), None).unwrap();
            self.raw.bind_buffer_memory(buffer, memory, 0).unwrap();
            let words = self.raw.map_memory(memory, 0, bytes, Default::default()).unwrap().cast();
            (ForeignBuffer { buffer, bytes, owner: Arc::new(Owned(self.clone(), buffer, memory)) }, words)
        }
    }
}

impl Drop for Application {
    fn drop(&mut self) {
        // SAFETY: vulkern has dropped its owner.
        unsafe {
            self.raw.destroy_semaphore(self.semaphore, None);
            self.raw.destroy_device(None);
            self.instance.destroy_instance(None);
        }
    }
}

pub struct Gate<'a>(&'a Application, u64);

impl Drop for Gate<'_> {
    fn drop(&mut self) {
        let info = vk::SemaphoreSignalInfo::default().semaphore(self.0.semaphore).value(self.1);
        // SAFETY: the value is the next.
        unsafe { self.0.raw.signal_semaphore(&info) }.unwrap();
    }
}

#[test]
fn the_tiers_are_those_that_the_application_has_enabled() -> Result<()> {
    let (application, device) =
        Application::open(options(Mode::Audit), QUEUE, |_, newer| newer.compute_full_subgroups = 0)?;
    assert_eq!(device.info().tiers, [Tier::Baseline]);
    let sum = vector(&device, &[1.0f32, 2.0])?.sum(..)?;
    drop(device);
    assert_eq!((sum.item()?, Arc::strong_count(&application)), (3.0, 2));
    drop(sum);
    assert_eq!(Arc::strong_count(&application), 1);

    assert!(Application::plain(options(Mode::Fast))?.1.info().has(Tier::Subgroup));
    refused(
        Application::open(options(Mode::Fast), QUEUE, |older, _| older.buffer_device_address = 0),
        &["bufferDeviceAddress"],
    );
    refused(Application::open(options(Mode::Fast), QueueId { family: 0, index: 1 }, |_, _| {}), &["from_raw", "queue"]);
    refused(Application::plain(options(Mode::Fast).device(0)), &["from_raw", "options"]);
    refused(vector(fast(), &[1])?.export(), &["export", "from_raw"]);
    Ok(())
}

#[test]
fn views_of_a_foreign_buffer_are_ordered_among_themselves_and_with_the_application() -> Result<()> {
    const LEN: usize = 1 << 16;
    for mode in [Mode::Audit, Mode::Fast] {
        let (application, device) = Application::plain(options(mode))?;
        let (buffer, words) = application.buffer(4 * LEN as u64);
        // SAFETY: the buffer is as `ForeignBuffer` says, and the host touches it only while the semaphore keeps the device off.
        unsafe {
            let whole = Tensor::<u32>::from_buffer(&device, &buffer, 0, [LEN])?;
            let tail = Tensor::<i32>::from_buffer(&device, &buffer, 16, [LEN - 4])?;
            refused(Tensor::<u32>::from_buffer(&device, &buffer, 4, [LEN]), &["from_buffer"]);
            refused(Tensor::<u32>::from_buffer(&device, &buffer, 2, [1]), &["from_buffer", "offset"]);
            assert_eq!((tail.export()?.buffer, tail.export()?.offset), (buffer.buffer, 16));
            let owner = Arc::downgrade(&buffer.owner);
            drop(buffer);

            // The device verifies that each of these has its barrier.
            let step =
                device.capture(|| tail.copy_from(&tail.add(1)?).and_then(|()| whole.copy_from(&whole.mul(2)?)))?;
            let gate = application.gate(&device)?;
            step.replay()?;
            device.signal(application.semaphore, 2)?;
            let words = std::slice::from_raw_parts_mut(words, LEN);
            words.fill(10);
            assert_eq!(application.value(), 0);
            drop(gate);
            let (semaphores, values) = ([application.semaphore], [2]);
            application
                .raw
                .wait_semaphores(&vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values), u64::MAX)
                .unwrap();
            assert!(words[..4] == [20; 4] && words[4..].iter().all(|&word| word == 22), "{:?}", &words[..8]);

            drop((whole, tail, step));
            device.synchronize()?;
            assert_eq!(owner.strong_count(), 0);
        }
    }
    Ok(())
}

#[test]
fn an_export_keeps_its_memory_and_refuses_a_view_with_gaps() -> Result<()> {
    let (_, device) = Application::plain(options(Mode::Fast))?;
    let x = Tensor::<f32>::ones(&device, [4, 8])?;
    refused(x.transpose(0, 1)?.export(), &["export", "contiguous"]);
    let rows = x.narrow(0, 1, 2)?.export()?;
    assert_eq!((rows.offset, rows.bytes, rows.address - x.export()?.address), (32, 64, 32));
    drop(x);
    assert_ne!(Tensor::<f32>::ones(&device, [4, 8])?.export()?.address, rows.address - 32);
    Ok(())
}
