//! A faulty shader, or one that goes around its accessors, fails the build with its file and line.

use crate::{INCLUDE_FILE, Package, SCHEMA_FILE, SHADER_FILE};

#[track_caller]
fn refused(old: &str, new: &str, line: usize, words: &str) {
    Package::new().edit(SHADER_FILE, old, new).expect_error(SHADER_FILE, line, words);
}

/// Puts `code` at file scope, in the shader and then in its include.
#[track_caller]
fn forbidden(code: &str, words: &str) {
    refused("void kernel", &format!("{code}\nvoid kernel"), 5, words);
    let package = Package::new();
    package.edit(INCLUDE_FILE, "float twice", &format!("{code}\nfloat twice")).expect_error(INCLUDE_FILE, 4, words);
}

#[test]
fn a_glsl_error_has_its_line_after_comments_and_includes() {
    refused("args.count", "total", 7, "total");
}

#[test]
fn a_glsl_error_in_an_include_names_the_include() {
    Package::new().edit(INCLUDE_FILE, "(x, x)", "(x, other)").expect_error(INCLUDE_FILE, 4, "other");
}

#[test]
fn a_missing_include_is_named() {
    refused("twice.glsl", "thrice.glsl", 3, "there is no file shaders/math/thrice.glsl");
}

#[test]
fn a_file_is_included_once() {
    let package = Package::new();
    package.edit(INCLUDE_FILE, "math.glsl", "math/twice.glsl");
    package.edit(SHADER_FILE, "#include", "#include \"math/twice.glsl\"\n#include");
    assert_eq!(package.build().unwrap().compiled, 4);
}

#[test]
fn a_buffer_has_only_the_accessors_of_its_contract() {
    refused("store_y", "store_x", 7, "store_x");
    refused("load_x", "load_y", 7, "load_y");
    refused("store_y", "atomic_add_y", 7, "atomic_add_y");

    let package = Package::new();
    let shared = r#""type": "u32", "update": "count", "owner": "shared""#;
    package.edit(SCHEMA_FILE, r#""type": "T", "write": "count", "owner": "invocation""#, shared);
    package.expect_error(SHADER_FILE, 7, "store_y");
}

#[test]
fn memory_cannot_be_reached_around_the_accessors() {
    for code in [
        "layout(binding = 0) buffer Own { float at[]; } own;",
        "buffer Own { float at[]; } own;",
        "uniform Own { float gain; } own;",
        "#define POINTER buffer_reference",
        "uvec2 address() { return args.vk_at_y; }",
        "void poke() { vk_Rw4(uvec2(0u)).at[0] = 0u; }",
        "#undef VK_CHECKED",
        "spirv_instruction(id = 62) void poke(uint pointer, uint value);",
    ] {
        forbidden(code, "bypasses the accessors");
    }
}

#[test]
fn a_forbidden_word_cannot_be_put_together() {
    for code in ["#define JOIN(a, b) a ## b", "buf\\\nfer Own { float at[]; };", "buf\\\rfer Own { float at[]; };"] {
        forbidden(code, "may not join words");
    }
}

#[test]
fn the_header_and_the_grid_are_not_the_shaders() {
    for code in ["#version 460", "#extension GL_EXT_shader_atomic_float : require", "void main() {}"] {
        forbidden(code, "belongs to the generated header");
    }
    for name in ["gl_WorkGroupID", "gl_GlobalInvocationID", "gl_NumWorkGroups"] {
        forbidden(&format!("uint place() {{ return {name}.x; }}"), "wrong when a grid is split");
    }
}

#[test]
fn an_array_parameter_takes_only_an_index_that_all_lanes_share() {
    let build = |code: &str| {
        let package = Package::new();
        package.edit(SCHEMA_FILE, r#""gain": "f32""#, r#""table": "u32[4]""#);
        let helpers =
            "uint kept;\nuint half_of(uint x) { return x / 2u; }\nuint pick(uint at) { return args.table[at]; }";
        package.edit(SHADER_FILE, "void kernel", &format!("{helpers}\nvoid kernel"));
        package.edit(SHADER_FILE, "if (i <", &format!("{code}\nif (i <")).build()
    };
    for code in [
        "i += args.table[lane % 4u];",
        "i += pick(half_of(i) % 4u);",
        "kept = lane; i += args.table[kept & 3u];",
        "uint at = 0u; if (lane > 9u) at = 1u; i += args.table[at];",
        "uint at = 0u; while (at < lane % 4u) ++at; i += args.table[at];",
        "i += args.table[uint(load_x(lane))];",
    ] {
        let error = build(code).expect_err(code).to_string();
        assert!(error.starts_with(SHADER_FILE) && error.contains("`args.table`"), "{code}: {error}");
    }
    for code in [
        "i += args.table[2] + args.table[group % 4u] + args.table[args.count % 4u];",
        "if (lane > 9u) for (uint at = 0u; at < 4u; ++at) i += args.table[at];",
        "i += half_of(lane) + pick(half_of(group) % 4u);",
        "uint own[4] = args.table; i += own[lane % 4u];",
    ] {
        build(code).expect(code);
    }
}
