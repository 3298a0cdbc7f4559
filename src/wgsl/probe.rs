//! Makes an entry point report that a driver has cut its loops short, as main.glsl does for GLSL kernels.

use naga::{Block, Function, Handle, ResourceBinding, Span, Statement};

use crate::Result;
use crate::abi::FaultCode;

/// Where the probe's own buffer is declared.
pub const SLOT: ResourceBinding = ResourceBinding { group: i32::MAX as u32, binding: i32::MAX as u32 };

/// The module of `source`, with entry points that end by testing the cap on loop trips.
pub fn parse_with_probe(source: &str, tag: u32, parse: fn(&str) -> Result<naga::Module>) -> Result<naga::Module> {
    let mut name = "vulkern_probe".to_owned();
    while source.contains(&name) {
        name = name.repeat(2);
    }
    let slot = format!("{name}_slot");
    let code = FaultCode::LoopCap.code();
    let mut module = parse(&format!(
        "{source}
@group({}) @binding({}) var<storage, read_write> {slot}: array<u32, 4>;
         fn {name}() {{
             var trips = 0u;
             while trips < 3u + ({slot}[1] >> 31) {{ trips++; }}
             if trips < 3u {{ {slot}[0] = {code}u; {slot}[3] = {tag}u; }}
         }}",
        SLOT.group, SLOT.binding
    ))?;
    let probe = module.functions.fetch_if(|function| function.name.as_ref() == Some(&name)).expect("it was appended");
    for entry in module.entry_points.iter_mut().filter(|entry| entry.stage == naga::ShaderStage::Compute) {
        call_before_returns(&mut entry.function.body, probe);
    }
    Ok(module)
}

/// naga ends every path through a function with a `Return`.
fn call_before_returns(block: &mut Block, function: Handle<Function>) {
    for (mut statement, span) in std::mem::take(block).span_into_iter() {
        let inner = match &mut statement {
            Statement::Block(inner) => vec![inner],
            Statement::If { accept, reject, .. } => vec![accept, reject],
            Statement::Switch { cases, .. } => cases.iter_mut().map(|case| &mut case.body).collect(),
            Statement::Loop { body, .. } => vec![body],
            _ => Vec::new(),
        };
        inner.into_iter().for_each(|inner| call_before_returns(inner, function));
        if matches!(statement, Statement::Return { .. }) {
            block.push(Statement::Call { function, arguments: Vec::new(), result: None }, Span::UNDEFINED);
        }
        block.push(statement, span);
    }
}
