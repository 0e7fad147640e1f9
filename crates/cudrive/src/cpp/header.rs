//! Declares Rust structs in C++.

use xxhash_rust::xxh3::xxh3_64;

use super::layout::{Field, Layout, Shape};
use crate::ScalarType;

/// What C++ reserves, and Rust allows as a name.
const KEYWORDS: &str = "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t \
    char16_t char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr \
    constinit continue decltype default delete do double dynamic_cast else enum explicit export extern false \
    float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq \
    private protected public register reinterpret_cast requires return short signed sizeof static static_assert \
    static_cast struct switch template this thread_local throw true try typedef typeid typename union unsigned \
    using virtual void volatile wchar_t while xor xor_eq";

/// A header with each struct in `layout`, after those that it holds.
pub(super) fn declare(layout: &Layout) -> String {
    let mut parts = Vec::new();
    add_parts(layout, &mut parts);
    parts.join("\n")
}

fn add_parts(layout: &Layout, parts: &mut Vec<String>) {
    let part = match layout.shape {
        Shape::Scalar(ScalarType::F16) => "#include <cuda_fp16.h>\n".into(),
        Shape::Scalar(ScalarType::Bf16) => "#include <cuda_bf16.h>\n".into(),
        Shape::Scalar(_) => return,
        Shape::Array(element, _) => return add_parts(element, parts),
        Shape::Struct(name, fields) => {
            fields.iter().for_each(|field| add_parts(field.layout, parts));
            definition(layout, &identifier(name), fields)
        }
    };
    if !parts.contains(&part) {
        parts.push(part);
    }
}

/// Several headers may hold the same struct, so each has a guard of its own. Another struct of the same name gets
/// another guard, and so is an error of the compiler's.
fn definition(layout: &Layout, name: &str, fields: &[Field]) -> String {
    let Layout { size, align, .. } = *layout;
    let mut fields = Vec::from_iter(fields.iter().filter(|field| field.layout.size > 0));
    fields.sort_by_key(|field| field.offset);
    let natural = fields.iter().map(|field| field.layout.align).max().unwrap_or(1);
    let members = String::from_iter(fields.into_iter().map(member));
    let alignment = if align > natural { format!("alignas({align}) ") } else { String::new() };
    let mut body = format!("struct {alignment}{name} {{\n{members}}};\n");
    if align < natural {
        body = format!("#pragma pack(push, {align})\n{body}#pragma pack(pop)\n");
    }
    let guard = format!("CUDRIVE_STRUCT_{name}_{:016x}", xxh3_64(body.as_bytes()));
    format!(
        "#ifndef {guard}\n#define {guard}\n{body}#endif\n\
         static_assert(sizeof({name}) == {size}, \"{name} has {size} bytes in Rust\");\n"
    )
}

fn member(field: &Field) -> String {
    let (mut layout, mut axes) = (field.layout, String::new());
    let ty = loop {
        match layout.shape {
            Shape::Scalar(scalar) => break spelling(scalar).into(),
            // The keyword tells the type from a member of the same name.
            Shape::Struct(name, _) => break format!("struct {}", identifier(name)),
            Shape::Array(element, count) => {
                axes += &format!("[{count}]");
                layout = element;
            }
        }
    };
    format!("    {ty} {}{axes};\n", identifier(field.name))
}

fn identifier(name: &str) -> String {
    let is_reserved = KEYWORDS.split(' ').any(|keyword| keyword == name);
    if is_reserved { format!("{name}_") } else { name.into() }
}

fn spelling(scalar: ScalarType) -> &'static str {
    use ScalarType::*;
    match scalar {
        Bool => "bool",
        I8 => "signed char",
        I16 => "short",
        I32 => "int",
        I64 => "long long",
        U8 => "unsigned char",
        U16 => "unsigned short",
        U32 => "unsigned int",
        U64 => "unsigned long long",
        F16 => "__half",
        Bf16 => "__nv_bfloat16",
        F32 => "float",
        F64 => "double",
        _ => unreachable!("{scalar} is not a `CppType`"),
    }
}
