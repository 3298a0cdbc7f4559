//! The renderer: an off-screen texture with a cell for each frame.

use std::error::Error;

use image::RgbImage;
use vulkern::interop::{TensorBuffer, Wgpu, wgpu};

const COLUMNS: u32 = 4;
const FORMAT: wgpu::TextureFormat = wgpu::TextureFormat::Rgba8Unorm;

pub struct Sheet<'a> {
    gpu: &'a Wgpu,
    cell: (u32, u32),
    texture: wgpu::Texture,
    pipeline: wgpu::RenderPipeline,
}

impl<'a> Sheet<'a> {
    pub fn new(gpu: &'a Wgpu, (width, height): (u32, u32), frames: u32) -> Self {
        let texture = gpu.device.create_texture(&wgpu::TextureDescriptor {
            label: Some("sheet"),
            size: wgpu::Extent3d {
                width: COLUMNS * width,
                height: frames.div_ceil(COLUMNS) * height,
                depth_or_array_layers: 1,
            },
            mip_level_count: 1,
            sample_count: 1,
            dimension: wgpu::TextureDimension::D2,
            format: FORMAT,
            usage: wgpu::TextureUsages::RENDER_ATTACHMENT | wgpu::TextureUsages::COPY_SRC,
            view_formats: &[],
            texture_binding_view_dimension: None,
        });
        let module = &gpu.device.create_shader_module(wgpu::include_wgsl!("sheet.wgsl"));
        let constants = [("WIDTH", width.into()), ("HEIGHT", height.into())];
        let options = wgpu::PipelineCompilationOptions { constants: &constants, ..Default::default() };
        let pipeline = gpu.device.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
            label: Some("sheet"),
            layout: None,
            vertex: wgpu::VertexState { module, entry_point: None, compilation_options: options.clone(), buffers: &[] },
            fragment: Some(wgpu::FragmentState {
                module,
                entry_point: None,
                compilation_options: options,
                targets: &[Some(FORMAT.into())],
            }),
            primitive: Default::default(),
            depth_stencil: None,
            multisample: Default::default(),
            multiview_mask: None,
            cache: None,
        });
        Self { gpu, cell: (width, height), texture, pipeline }
    }

    /// Draws the colours as they are after vulkern's work so far, without waiting for that.
    pub fn draw(&self, frame: u32, colours: &TensorBuffer) -> vulkern::Result<()> {
        let group = self.gpu.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &self.pipeline.get_bind_group_layout(0),
            entries: &[wgpu::BindGroupEntry { binding: 0, resource: colours.binding() }],
        });
        let target = wgpu::RenderPassColorAttachment {
            view: &self.texture.create_view(&Default::default()),
            depth_slice: None,
            resolve_target: None,
            ops: wgpu::Operations { load: wgpu::LoadOp::Load, store: wgpu::StoreOp::Store },
        };
        let mut encoder = self.gpu.device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_render_pass(&wgpu::RenderPassDescriptor {
            color_attachments: &[Some(target)],
            ..Default::default()
        });
        let (width, height) = self.cell;
        let [x, y, width, height] =
            [frame % COLUMNS * width, frame / COLUMNS * height, width, height].map(|pixels| pixels as f32);
        pass.set_viewport(x, y, width, height, 0.0, 1.0);
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &group, &[]);
        pass.draw(0..3, 0..1);
        drop(pass);
        self.gpu.submit([encoder.finish()]).map(drop)
    }

    pub fn read(&self) -> Result<RgbImage, Box<dyn Error>> {
        let Wgpu { device, queue, .. } = self.gpu;
        let size = self.texture.size();
        let pitch = (4 * size.width).next_multiple_of(wgpu::COPY_BYTES_PER_ROW_ALIGNMENT);
        let buffer = device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: (pitch * size.height).into(),
            usage: wgpu::BufferUsages::COPY_DST | wgpu::BufferUsages::MAP_READ,
            mapped_at_creation: false,
        });
        let mut encoder = device.create_command_encoder(&Default::default());
        let layout = wgpu::TexelCopyBufferLayout { bytes_per_row: Some(pitch), ..Default::default() };
        encoder.copy_texture_to_buffer(
            self.texture.as_image_copy(),
            wgpu::TexelCopyBufferInfo { buffer: &buffer, layout },
            size,
        );
        queue.submit([encoder.finish()]);
        buffer.map_async(wgpu::MapMode::Read, .., |_| {});
        device.poll(wgpu::PollType::wait_indefinitely())?;
        let bytes = buffer.get_mapped_range(..)?;
        let pixel =
            |x: u32, y: u32| image::Rgb(std::array::from_fn(|channel| bytes[(y * pitch + 4 * x) as usize + channel]));
        Ok(RgbImage::from_fn(size.width, size.height, pixel))
    }
}
