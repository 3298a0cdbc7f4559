//! From WGSL to SPIR-V for one entry point and one device, through naga.

use naga::back::pipeline_constants::{PipelineConstantError, process_overrides};
use naga::back::spv::{self, Capability};
use naga::front::wgsl::parse_str;
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::valid::{Capabilities, ModuleInfo, ValidationError, ValidationFlags, Validator};
use naga::{AddressSpace, ShaderStage, StorageAccess, WithSpan};

use super::Module;
use super::probe::{SLOT, parse_with_probe};
use super::resource::{Resource, has_atomics};
use super::workgroup::without_layouts;
use crate::runtime::Program;
use crate::{Device, Error, Result, Tier};

/// Eight times what WGSL promises. A software device keeps these variables on its stack.
const PRIVATE_BYTES: u32 = 64 << 10;

pub struct Translation {
    pub spirv: Vec<u32>,
    pub resources: Vec<Resource>,
    pub workgroup_size: [u32; 3],
}

pub fn parse(source: &str) -> Result<naga::Module> {
    // naga has the subgroup functions, and refuses only their directive. One that it knows takes its place.
    let outcome = parse_str(source).or_else(|error| {
        let word = error.labels().next().and_then(|(span, _)| span.to_range());
        match word.filter(|word| source.get(word.clone()) == Some("subgroups")) {
            Some(word) if error.message().contains("enable-extension") => {
                parse_str(&format!("{}f16      {}", &source[..word.start], &source[word.end..]))
            }
            _ => Err(error),
        }
    });
    outcome.map_err(|error| Error::Shader {
        line: error.location(source).map(|at| at.line_number as usize),
        message: error.emit_to_string(source).trim_end().to_owned(),
    })
}

pub fn validate(module: &naga::Module, source: &str) -> Result<ModuleInfo> {
    validator().validate(module).map_err(|error| invalid(&error, source))
}

fn validator() -> Validator {
    let optional = Capabilities::SHADER_FLOAT16 | Capabilities::SUBGROUP | Capabilities::SUBGROUP_BARRIER;
    Validator::new(ValidationFlags::all(), Capabilities::default() | optional)
}

fn invalid(error: &WithSpan<ValidationError>, source: &str) -> Error {
    // The spans run from the whole function inwards.
    let innermost = error.spans().last().map(|(span, _)| span.location(source).line_number as usize);
    Error::Shader { line: innermost, message: error.emit_to_string(source).trim_end().to_owned() }
}

impl Module {
    pub(super) fn translate(
        &self,
        device: &Device,
        op: &'static str,
        overrides: &[(&str, f64)],
    ) -> Result<Translation> {
        let (module, slot) = match Program::probe_tag(device, op) {
            Some(tag) => parse_with_probe(&self.source, tag, parse).map(|module| (module, Some(SLOT)))?,
            None => (parse(&self.source)?, None),
        };
        let (module, info) = self.specialise(module, op, overrides)?;
        let at = module.entry_points.iter().position(|entry| entry.name == op).expect("the caller has found it");
        let uses = info.get_entry_point(at);

        let mut resources = Vec::new();
        let mut binding_map = spv::BindingMap::default();
        let mut shared = 0;
        let bytes = |ty: naga::Handle<naga::Type>| {
            u128::from(module.types[ty].inner.try_size(module.to_ctx()).unwrap_or(u32::MAX))
        };
        let functions =
            module.functions.iter().map(|(_, function)| function).chain([&module.entry_points[at].function]);
        let locals =
            |function: &naga::Function| function.local_variables.iter().map(|(_, local)| bytes(local.ty)).sum();
        let mut private: u128 = functions.map(locals).max().unwrap_or(0);
        let skip = BoundsCheckPolicy::ReadZeroSkipWrite;
        let mut policies = BoundsCheckPolicies { index: skip, buffer: skip, ..Default::default() };
        for (handle, global) in module.global_variables.iter().filter(|(handle, _)| !uses[*handle].is_empty()) {
            let policy = match (global.space, &global.binding) {
                (_, binding) if slot.is_some() && *binding == slot => continue,
                (AddressSpace::Storage { .. }, Some(binding)) => {
                    binding_map.insert(*binding, descriptor(resources.len()));
                    resources.push(Resource::new(&module, global, uses[handle]));
                    &mut policies.buffer
                }
                (AddressSpace::WorkGroup, _) => {
                    shared += bytes(global.ty).next_multiple_of(16);
                    &mut policies.index
                }
                (AddressSpace::Private, _) => {
                    private += bytes(global.ty);
                    continue;
                }
                _ => {
                    let name = global.name.as_deref().unwrap_or_default();
                    return Err(Error::Unsupported {
                        op,
                        reason: format!("`{name}` is not a storage or uniform buffer"),
                    });
                }
            };
            // naga cannot skip an atomic operation, so these indices are clamped.
            if has_atomics(&module, global.ty) {
                *policy = BoundsCheckPolicy::Restrict;
            }
        }

        binding_map.extend(slot.map(|slot| (slot, descriptor(resources.len()))));

        let limits = device.info().limits;
        let own = device.capabilities().wgsl;
        let workgroup_size = module.entry_points[at].workgroup_size;
        let invocations: u128 = workgroup_size.iter().map(|&size| u128::from(size)).product();
        Error::within(op, invocations, limits.invocations, "invocations in a workgroup")?;
        for (size, limit) in workgroup_size.into_iter().zip(own.workgroup) {
            Error::within(op, size, limit, "invocations along an axis of a workgroup")?;
        }
        Error::within(op, shared, limits.shared_bytes, "bytes of workgroup memory")?;
        Error::within(op, private, PRIVATE_BYTES, "bytes of an invocation's own variables")?;
        Error::within(op, binding_map.len(), own.bindings, "bindings")?;

        let options = spv::Options {
            lang_version: (1, 3),
            flags: spv::WriterFlags::empty(),
            binding_map,
            capabilities: Some(capabilities(device).into_iter().collect()),
            bounds_check_policies: policies,
            zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::Native,
            use_storage_input_output_16: false,
            ..Default::default()
        };
        let entry = spv::PipelineOptions { shader_stage: ShaderStage::Compute, entry_point: op.to_owned() };
        let spirv = spv::write_vec(&module, &info, &options, Some(&entry)).map_err(|error| Error::Unsupported {
            op,
            reason: format!("the shader cannot run on this device: {error}"),
        })?;
        Ok(Translation { spirv: without_layouts(&spirv), resources, workgroup_size })
    }

    /// The module with its overrides applied, and with every uniform as a storage buffer that is only read. The layout
    /// stays the same, and tensors and barriers need serve no second kind of buffer.
    fn specialise(
        &self,
        mut module: naga::Module,
        op: &'static str,
        overrides: &[(&str, f64)],
    ) -> Result<(naga::Module, ModuleInfo)> {
        // Where an override has an id, naga knows it only by that.
        let key = |name: &str| {
            let declared = module.overrides.iter().find(|(_, own)| own.name.as_deref() == Some(name));
            declared.and_then(|(_, own)| own.id).map_or(name.to_owned(), |id| id.to_string())
        };
        let constants = overrides.iter().map(|&(name, value)| (key(name), value)).collect();
        for (_, global) in
            module.global_variables.iter_mut().filter(|(_, global)| global.space == AddressSpace::Uniform)
        {
            global.space = AddressSpace::Storage { access: StorageAccess::LOAD };
        }
        let info = validate(&module, &self.source)?;
        match process_overrides(&module, &info, Some((ShaderStage::Compute, op)), &constants) {
            Ok((module, info)) => Ok((module.into_owned(), info.into_owned())),
            Err(PipelineConstantError::ValidationError(error)) => Err(invalid(&error, &self.source)),
            Err(error) => Err(Error::argument(
                op,
                "overrides",
                "values for the shader's overrides",
                format_args!("{overrides:?}: {error}"),
            )),
        }
    }
}

fn descriptor(binding: usize) -> spv::BindingInfo {
    spv::BindingInfo { descriptor_set: 0, binding: binding as u32, binding_array_size: None, external_texture: false }
}

/// What naga may use. It refuses a shader that needs more, or does without as for packed dot products.
fn capabilities(device: &Device) -> Vec<Capability> {
    use Capability::*;
    let subgroups = [
        GroupNonUniform,
        GroupNonUniformArithmetic,
        GroupNonUniformBallot,
        GroupNonUniformShuffle,
        GroupNonUniformVote,
    ];
    let groups: [(bool, &[Capability]); 4] = [
        (true, &[Shader]),
        (device.capabilities().wgsl_float16(), &[Float16]),
        (device.info().has(Tier::Subgroup), &subgroups),
        (device.info().has(Tier::IntegerDot), &[DotProduct, DotProductInput4x8BitPacked]),
    ];
    groups.into_iter().filter(|(has, _)| *has).flat_map(|(_, group)| group).copied().collect()
}
