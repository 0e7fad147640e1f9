//! Rust names for kernels, parameters and types.

use std::collections::HashSet;

use cudrive_program::KernelInfo;
use cudrive_program::internal::name_in_source;
use heck::{ToSnakeCase, ToUpperCamelCase};

/// Rust's keywords in any edition, other than those that cannot be raw identifiers.
const KEYWORDS: &str = "abstract as async await become box break const continue do dyn else enum extern false \
    final fn for gen if impl in let loop macro match mod move mut override priv pub ref return static struct \
    trait true try type typeof unsafe unsized use virtual where while yield";
const NEVER_IDENTIFIERS: [&str; 5] = ["_", "crate", "self", "Self", "super"];

/// What follows a method's name in its `unsafe` twin's.
pub(crate) const UNGUARDED: &str = "_unguarded";

/// The names that are in use in one scope.
pub(crate) struct Scope {
    reserved: &'static [&'static str],
    taken: HashSet<String>,
    /// Each name is also taken with this after it.
    twin_suffix: &'static str,
}

impl Scope {
    pub fn new(reserved: &'static [&'static str], twin_suffix: &'static str) -> Self {
        Self { reserved, taken: HashSet::new(), twin_suffix }
    }

    /// Takes `name`, if it is free.
    pub fn take(&mut self, name: &str) -> bool {
        let both = [name.to_owned(), format!("{name}{}", self.twin_suffix)];
        let is_free = !self.is_reserved(name) && !both.iter().any(|name| self.taken.contains(name));
        self.taken.extend(both.into_iter().filter(|_| is_free));
        is_free
    }

    /// Takes `wanted`, with `suffix` after it if it is reserved, and with a number if it is taken.
    pub fn take_like(&mut self, wanted: &str, suffix: &str) -> String {
        let first =
            if self.is_reserved(wanted) { format!("{wanted}{suffix}") } else { wanted.into() };
        let mut names = [first].into_iter().chain((2..).map(|number| format!("{wanted}_{number}")));
        names.find(|name| self.take(name)).expect("there is no end to the numbers")
    }

    fn is_reserved(&self, name: &str) -> bool {
        self.reserved.contains(&name) || NEVER_IDENTIFIERS.contains(&name)
    }
}

/// `name` as Rust code spells it.
pub(crate) fn escaped(name: &str) -> String {
    if is_keyword(name) { format!("r#{name}") } else { name.into() }
}

pub(crate) fn is_keyword(name: &str) -> bool {
    KEYWORDS.split(' ').any(|keyword| keyword == name)
}

pub(crate) fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !NEVER_IDENTIFIERS.contains(&name)
}

/// `vec_add` for `vecAdd`. `prefix` goes before what would be empty, or would start with a digit.
pub(crate) fn snake_case(text: &str, prefix: &str) -> String {
    with_prefix(ascii_words(text).to_snake_case(), prefix)
}

/// `NBody` for `n_body`, with `prefix` as in [`snake_case`].
pub(crate) fn camel_case(text: &str, prefix: &str) -> String {
    with_prefix(ascii_words(text).to_upper_camel_case(), prefix)
}

fn ascii_words(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric(), " ")
}

fn with_prefix(name: String, prefix: &str) -> String {
    if name.starts_with(char::is_alphabetic) { name } else { format!("{prefix}{name}") }
}

/// `blas_scale_f32_4` for `blas::scale<float, 4>`.
pub(crate) fn of_item(cpp_name: &str, prefix: &str) -> String {
    let name = name_in_source(cpp_name).unwrap_or_else(|| cpp_name.into());
    let (path, arguments) = name.split_once('<').unwrap_or((&name, ""));
    snake_case(&format!("{path} {}", in_rust_words(arguments)), prefix)
}

/// The name of each kernel's method, and a warning for each that has a number. `chosen` has the symbols that the user
/// has named.
pub(crate) fn of_kernels(
    kernels: &[&KernelInfo],
    chosen: &[(&str, &str)],
    methods: &mut Scope,
) -> (Vec<String>, Vec<String>) {
    let wanted = Vec::from_iter(kernels.iter().map(|kernel| of_kernel(kernel, kernels)));
    // `vec_add` must launch the kernel of that very name, even if there is a `vecAdd` too.
    let mut order = Vec::from_iter(0..kernels.len());
    order.sort_by_key(|&index| {
        name_in_source(kernels[index].name()).as_ref() != Some(&wanted[index])
    });
    let (mut names, mut warnings) = (vec![String::new(); kernels.len()], Vec::new());
    for index in order {
        let (kernel, wanted) = (kernels[index], &wanted[index]);
        if let Some((_, name)) = chosen.iter().find(|(symbol, _)| *symbol == kernel.symbol()) {
            names[index] = (*name).into();
            continue;
        }
        let name = methods.take_like(wanted, "_kernel");
        if name != *wanted && name.ends_with(|last: char| last.is_ascii_digit()) {
            warnings.push(format!(
                "the method of `{kernel}` is `{name}`, since `{wanted}` is taken. Name it with `rename`: \
                 numbers change as kernels are added"
            ));
        }
        names[index] = name;
    }
    (names, warnings)
}

/// Overloads end in the types in which they differ.
fn of_kernel(kernel: &KernelInfo, all: &[&KernelInfo]) -> String {
    let spelling =
        |kernel: &KernelInfo, index| kernel.parameters().get(index).map(ToString::to_string);
    let overloads = Vec::from_iter(all.iter().filter(|other| other.name() == kernel.name()));
    let differing = (0..kernel.parameters().len())
        .filter(|&index| {
            overloads.iter().any(|other| spelling(other, index) != spelling(kernel, index))
        })
        .filter_map(|index| Some(in_rust_words(&spelling(kernel, index)?)));
    let words = [of_item(kernel.name(), "kernel")].into_iter().chain(differing);
    snake_case(&Vec::from_iter(words).join(" "), "kernel")
}

/// The words of C++ types and numbers, with built-in types as Rust calls them on Linux.
fn in_rust_words(text: &str) -> String {
    const TYPES: [(&str, &str); 15] = [
        ("const", ""),
        ("unsigned  long  long", "u64"),
        ("unsigned  long", "u64"),
        ("unsigned  int", "u32"),
        ("unsigned  short", "u16"),
        ("unsigned  char", "u8"),
        ("long  long", "i64"),
        ("long", "i64"),
        ("int", "i32"),
        ("short", "i16"),
        ("signed  char", "i8"),
        ("__half", "f16"),
        ("__nv_bfloat16", "bf16"),
        ("float", "f32"),
        ("double", "f64"),
    ];
    let text = text.replace('-', " minus ");
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    // Each word gets blanks of its own. Those of punctuation keep `long, long` from reading as one type.
    let text = String::from_iter(words.map(|word| format!(" {word} ")));
    TYPES
        .iter()
        .fold(text, |text, (cpp, rust)| text.replace(&format!(" {cpp} "), &format!(" {rust} ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpp_names_become_snake_case() {
        for (cpp, rust) in [
            ("vecAdd", "vec_add"),
            ("MatrixMulCUDA<32>", "matrix_mul_cuda_32"),
            ("(anonymous namespace)::a::b<long, long, unsigned long long>", "a_b_i64_i64_u64"),
            ("k<float4, __half, -1, true>", "k_float4_f16_minus_1_true"),
            ("_INTERNAL_00000000_4_a_cu_main::table", "table"),
            ("float_to_int", "float_to_int"),
            ("_2d$é", "kernel2d"),
            ("__", "kernel"),
        ] {
            assert_eq!(of_item(cpp, "kernel"), rust);
        }
    }

    #[test]
    fn no_name_is_given_twice() {
        let mut scope = Scope::new(&["load"], UNGUARDED);
        let wanted = ["a_unguarded", "a", "a", "load", "load", "self", "b", "b_unguarded"];
        let given = [
            "a_unguarded",
            "a_2",
            "a_3",
            "load_kernel",
            "load_2",
            "self_kernel",
            "b",
            "b_unguarded_2",
        ];
        assert_eq!(wanted.map(|name| scope.take_like(name, "_kernel")), given);
    }
}
