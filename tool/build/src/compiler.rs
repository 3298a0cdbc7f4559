//! GLSL to SPIR-V, through shaderc or through its front end glslang.
//!
//! Neither runs an optimiser. Kernels are mostly shaped by specialisation constants, which only the driver sees.

use crate::error::{Error, Result};

/// Where documentation is built there is no compiler to link, and nothing runs, so every artifact is empty.
const DOCS_ONLY: bool = option_env!("DOCS_RS").is_some();

/// Uses every extension that a tier needs, so that an old compiler is named as the cause.
const PROBE: &str = "#version 460
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_NV_cooperative_matrix2 : require
#extension GL_EXT_bfloat16 : require
#extension GL_EXT_integer_dot_product : require
void main() {}";

/// Compiles the probe. Its bytes hold the compiler's generator version, so they also identify it to the cache.
pub fn identity() -> Result<Vec<u8>> {
    if DOCS_ONLY {
        return Ok(Vec::new());
    }
    if !cfg!(any(feature = "shaderc", feature = "glslang")) {
        return Err(Error::new("there is no shader compiler: switch on the feature `shaderc` or `glslang`"));
    }
    let probe = backend::compile(PROBE).map_err(|log| {
        Error::new(format!(
            "the shader compiler ({}) lacks cooperative matrices or bf16. Point SHADERC_LIB_DIR at shaderc 2025.2 or \
             later (conda-forge and the Vulkan SDK have it), or leave the feature `shaderc` off.\n{log}",
            backend::NAME
        ))
    })?;
    Ok([backend::NAME.as_bytes(), &probe].concat())
}

/// The compiler's name, with the generator word that it puts in every artifact. Neither library tells its release.
pub fn version() -> Result<String> {
    if DOCS_ONLY {
        return Ok("none".into());
    }
    let header = compile(PROBE)?;
    let word = u32::from_ne_bytes([8, 9, 10, 11].map(|at| header[at]));
    Ok(format!("{} (SPIR-V generator {}, version {})", backend::NAME, word >> 16, word & 0xffff))
}

pub fn compile(text: &str) -> Result<Vec<u8>> {
    if DOCS_ONLY { Ok(Vec::new()) } else { backend::compile(text).map_err(|log| Error::new(log.trim())) }
}

#[cfg(feature = "shaderc")]
mod backend {
    pub const NAME: &str = "shaderc";

    pub fn compile(text: &str) -> Result<Vec<u8>, String> {
        let run = || {
            let mut options = shaderc::CompileOptions::new()?;
            options.set_target_env(shaderc::TargetEnv::Vulkan, shaderc::EnvVersion::Vulkan1_3 as u32);
            let kind = shaderc::ShaderKind::Compute;
            shaderc::Compiler::new()?.compile_into_spirv(text, kind, "kernel", "main", Some(&options))
        };
        match run() {
            Ok(artifact) => Ok(artifact.as_binary_u8().to_vec()),
            Err(shaderc::Error::CompilationError(_, log)) => Err(log),
            Err(error) => Err(error.to_string()),
        }
    }
}

#[cfg(all(feature = "glslang", not(feature = "shaderc")))]
mod backend {
    use glslang::error::GlslangError;
    use glslang::{
        Compiler, CompilerOptions, ShaderInput, ShaderSource, ShaderStage, SpirvVersion, Target, VulkanVersion,
    };

    pub const NAME: &str = "glslang";

    pub fn compile(text: &str) -> Result<Vec<u8>, String> {
        let compiler = Compiler::acquire().ok_or("glslang did not start")?;
        let source = ShaderSource::from(text);
        let target = Target::Vulkan { version: VulkanVersion::Vulkan1_3, spirv_version: SpirvVersion::SPIRV1_6 };
        let options = CompilerOptions { target, ..Default::default() };
        let run = || {
            let input =
                ShaderInput::new(&source, ShaderStage::Compute, &options, None::<&[(&str, Option<&str>)]>, None)?;
            compiler.create_shader(input)?.compile()
        };
        match run() {
            Ok(words) => Ok(words.iter().flat_map(|word| word.to_ne_bytes()).collect()),
            Err(GlslangError::ParseError(logs)) => Err(logs.log.replace("ERROR: ", "")),
            Err(error) => Err(error.to_string()),
        }
    }
}

#[cfg(not(any(feature = "shaderc", feature = "glslang")))]
mod backend {
    pub const NAME: &str = "none";

    pub fn compile(_: &str) -> Result<Vec<u8>, String> {
        unreachable!("`identity` has refused the build")
    }
}
