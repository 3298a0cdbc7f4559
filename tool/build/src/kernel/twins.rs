//! The kernels that only a capture's rewrites launch. Each is another's schema and source, for floats, with a change.

use crate::schema::{Constant, Hosting, Kernel, Tier};

/// `NAME_fused` also has the arguments of `program`, which its `y` goes through or its `x` comes from.
pub fn fused(host: &Kernel, hosting: Hosting, program: &Kernel) -> Kernel {
    let (part, buffer, prelude) = match hosting {
        Hosting::Prologue => ("prologue", "x", "runtime/prologue.glsl"),
        Hosting::Epilogue => ("epilogue", "y", "runtime/epilogue.glsl"),
    };
    let mut twin = twin(host, "fused", &format!("with a fused program as its {part}"));
    twin.prelude = Some(prelude);
    twin.types.extend(program.types.clone());
    twin.constants.insert("IS_EPILOGUE".into(), Constant::Fixed(u32::from(hosting == Hosting::Epilogue)));
    twin.constants.extend(program.constants.clone());
    twin.params.extend(program.params.clone());
    twin.buffers.extend(program.buffers.clone());
    twin.buffers[buffer].optional = true;
    let wides = twin.tiers.values_mut().map(|tier| &mut tier.wide).chain([&mut twin.wide]);
    for wide in wides.flatten() {
        *wide = format!("({wide}) && {}", program.wide.as_deref().unwrap_or("0"));
    }
    // The program has taken over the functions.
    twin.requires.extend(host.constants.contains_key("FUNCTION").then(|| "FUNCTION == 0".into()));
    twin
}

/// `NAME_list` takes many sets of arguments.
pub fn list(kernel: &Kernel) -> Kernel {
    Kernel { list: true, ..twin(kernel, "list", "for many sets of arguments") }
}

fn twin(kernel: &Kernel, suffix: &str, change: &str) -> Kernel {
    let name = &kernel.name;
    let mut twin = Kernel {
        name: format!("{name}_{suffix}"),
        doc: format!("As {name}, {change}."),
        is_twin: true,
        ..kernel.clone()
    };
    twin.types.values_mut().for_each(|elements| elements.retain(|element| element.is_float()));
    // Few devices lack subgroups, and those do without.
    if twin.tiers.contains_key(&Tier::Subgroup) {
        twin.baseline = Some(false);
    }
    twin
}
