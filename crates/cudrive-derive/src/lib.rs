//! The derive for `cudrive::CppType`, which `cudrive` re-exports and documents.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Fields, Ident, LitStr, Member, Path, Result};

const INTEGERS: [&str; 8] = ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"];

/// Implements `CppType` for a struct, or for an enum with an integer `repr`.
///
/// If the crate `cudrive` goes by another path, give it as `#[cudrive(crate = "path")]`.
#[proc_macro_derive(CppType, attributes(cudrive))]
pub fn derive_cpp_type(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let input = syn::parse_macro_input!(input as DeriveInput);
    expand(&input).unwrap_or_else(Error::into_compile_error).into()
}

fn expand(input: &DeriveInput) -> Result<TokenStream> {
    let (name, root) = (&input.ident, crate_path(input)?);
    if !input.generics.params.is_empty() {
        // A launch finds a layout by its type's id, and only a concrete type has one to register.
        let message =
            "`CppType` cannot be derived for a generic type: declare one type for each instance";
        return Err(Error::new_spanned(&input.generics, message));
    }
    let layout = match &input.data {
        Data::Struct(data) => struct_layout(name, &data.fields, &root),
        Data::Enum(_) => {
            let integer = integer_repr(input)?;
            quote!(<#integer as #root::CppType>::LAYOUT)
        }
        Data::Union(_) => {
            return Err(Error::new_spanned(name, "`CppType` cannot be derived for a union"));
        }
    };
    Ok(quote! {
        impl #root::CppType for #name {
            const LAYOUT: &'static #root::internal::Layout = #layout;
        }

        #root::internal::inventory::submit!(#root::internal::Registration::of::<#name>());
    })
}

fn struct_layout(name: &Ident, fields: &Fields, root: &Path) -> TokenStream {
    let fields = fields.iter().zip(fields.members()).map(|(field, member)| {
        let name = match &member {
            Member::Named(name) => name.unraw().to_string(),
            Member::Unnamed(index) => format!("_{}", index.index),
        };
        let ty = &field.ty;
        let layout = quote_spanned!(ty.span()=> <#ty as #root::CppType>::LAYOUT);
        quote! {
            #root::internal::Field { name: #name, offset: ::core::mem::offset_of!(Self, #member), layout: #layout }
        }
    });
    let name = name.unraw().to_string();
    quote!(&#root::internal::Layout::of_struct::<Self>(#name, &[#(#fields),*]))
}

fn integer_repr(input: &DeriveInput) -> Result<Ident> {
    let reprs = input.attrs.iter().filter(|attribute| attribute.path().is_ident("repr"));
    let mut names = reprs.filter_map(|attribute| attribute.parse_args::<Ident>().ok());
    names.find(|name| INTEGERS.iter().any(|integer| name == integer)).ok_or_else(|| {
        Error::new_spanned(
            &input.ident,
            "an enum needs an integer `repr`, such as `#[repr(i32)]`, to be a `CppType`",
        )
    })
}

fn crate_path(input: &DeriveInput) -> Result<Path> {
    let mut path = syn::parse_quote!(::cudrive);
    for attribute in input.attrs.iter().filter(|attribute| attribute.path().is_ident("cudrive")) {
        attribute.parse_nested_meta(|setting| {
            if !setting.path.is_ident("crate") {
                return Err(setting.error("the only setting is `crate = \"path\"`"));
            }
            path = setting.value()?.parse::<LitStr>()?.parse()?;
            Ok(())
        })?;
    }
    Ok(path)
}
