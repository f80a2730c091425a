//! Headers, variables, initialisers and signatures.

use warpcheck_ptx::{Initializer, Linkage, Literal, StateSpace, Variable, parse};

use crate::{SAMPLE, module, refusal};

fn variable(text: &str) -> Variable {
    module(text).variables.remove(0)
}

fn integers<const N: usize>(values: [i64; N]) -> [Initializer; N] {
    values.map(|value| Initializer::Literal(Literal::Integer(value)))
}

#[test]
fn the_header_gives_version_target_and_address_size() {
    let header = |text| parse(text).map(|module| (module.version, module.target, module.address_size));
    assert_eq!(header(".version 9.0 .target sm_90a, debug .address_size 64"), Ok(((9, 0), 90, 64)));
    assert_eq!(header(".version 6.10 .target compute_50"), Ok(((6, 10), 50, 32)));
    assert_eq!(header("").unwrap_err().message, "expected `.version`, found the end of the file");
    assert!(header(".version 8.0 .target debug").unwrap_err().message.contains("no architecture"));
}

#[test]
fn each_name_of_a_declaration_gets_its_qualifiers() {
    let variables = module(".common .global .attribute(.managed) .align 32 .v4 .f32 a[2][1+2], b;").variables;
    for v in &variables {
        assert_eq!((v.linkage, v.space, v.managed), (Linkage::Weak, StateSpace::Global, true));
        assert_eq!((v.align, v.vector, v.ty.as_str()), (Some(32), 4, "f32"));
    }
    let shapes: Vec<_> = variables.iter().map(|v| (v.name.as_str(), &v.dimensions[..])).collect();
    assert_eq!(shapes, [("a", &[2, 3][..]), ("b", &[])]);
    assert_eq!(variable(".reg.b32 %r<5>;").range, Some(5));
    assert_eq!(variable(".align 8 .shared .b8 x;").align, Some(8));
    assert_eq!(variable(".extern .shared .b8 x[];").dimensions, [0]);
}

#[test]
fn short_rows_are_padded_and_an_open_length_is_counted() {
    let rows = variable(".global .s32 x[][3] = {{1}, {}, {2, 3}};");
    assert_eq!(rows.dimensions, [3, 3]);
    assert_eq!(rows.initializer, integers([1, 0, 0, 0, 0, 0, 2, 3]));
    assert_eq!(variable(".global .v2 .s32 x[2] = {{1, 2}, {3, 4}};").initializer, integers([1, 2, 3, 4]));
    assert!(refusal(".global .s32 x[2] = {1, 2, 3};").ends_with("too many values: there is room for 2"));
}

#[test]
fn initialisers_hold_addresses_and_bytes_of_them() {
    let address = |offset, generic, byte| Initializer::Address { symbol: "a".into(), offset, generic, byte };
    let values = variable(".global .u64 x[] = {a, generic(a)+4, 0xFF00000000000000(generic(a)-8), 0xff00(0x1234)};");
    let expected = [address(0, false, None), address(4, true, None), address(-8, true, Some(7))];
    assert_eq!(values.initializer, [&expected[..], &integers([0x12])].concat());
    assert!(refusal(".global .u8 x = 0xF0(a);").contains("one whole byte"));
}

#[test]
fn signatures_keep_linkage_parameters_and_directives() {
    let sample = parse(SAMPLE).unwrap();
    let [vprintf, twice, double, stop, kernel] = &sample.functions[..] else { panic!("expected five functions") };
    assert_eq!((vprintf.linkage, vprintf.returns.len(), vprintf.params.len()), (Linkage::Extern, 1, 2));
    assert_eq!((twice.params[0].space, twice.is_kernel), (StateSpace::Reg, false));
    assert!(twice.body.is_some() && double.body.is_none());
    assert_eq!(sample.aliases, [("double".into(), "twice".into())]);
    assert_eq!(stop.directives, [("noreturn".into(), vec![])]);
    assert_eq!((kernel.is_kernel, &kernel.directives[..]), (true, &[("maxntid".into(), vec![64, 1, 1])][..]));
}

#[test]
fn the_alignment_of_a_pointee_is_not_the_parameters() {
    let kernel = module(".entry k(.param .u64 .ptr .global .align 1 p, .param .align 16 .b8 s[32]) {}");
    let alignments: Vec<_> = kernel.functions[0].params.iter().map(|param| (param.space, param.align)).collect();
    assert_eq!(alignments, [(StateSpace::Param, None), (StateSpace::Param, Some(16))]);
}

#[test]
fn a_function_declared_in_a_body_joins_the_module() {
    let functions = module(".entry k() { .extern .func f(.param .b32 a); }").functions;
    assert_eq!(functions.iter().map(|function| function.name.as_str()).collect::<Vec<_>>(), ["f", "k"]);
}
