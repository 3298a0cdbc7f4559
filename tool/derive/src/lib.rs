//! `#[derive(Module)]`, which vulkern exports as `vulkern::nn::Module`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Field, LitStr, Member, Result};

/// Lists each field of a struct under its name: a module, a `TrainingMode`, or a tensor, which is a parameter. So is
/// each tensor of a `Vec`, an array or a `BTreeMap`.
///
/// | On a field | Effect |
/// |---|---|
/// | `#[module(rename = "name")]` | Lists it under another name. |
/// | `#[module(buffer)]` | Makes a tensor a buffer, which is saved and not trained. |
/// | `#[module(skip)]` | Leaves it out. |
#[proc_macro_derive(Module, attributes(module))]
pub fn derive_module(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    syn::parse(input).and_then(|input| implementation(&input)).unwrap_or_else(Error::into_compile_error).into()
}

fn implementation(input: &DeriveInput) -> Result<TokenStream> {
    let Data::Struct(data) = &input.data else {
        return Err(Error::new_spanned(&input.ident, "only a struct can derive `Module`"));
    };
    if let Some(attribute) = input.attrs.iter().find(|attribute| attribute.path().is_ident("module")) {
        return Err(Error::new_spanned(attribute, "`#[module(…)]` goes on a field"));
    }
    let listings = data.fields.iter().zip(data.fields.members()).map(listing).collect::<Result<Vec<_>>>()?;
    let name = &input.ident;
    let (generics, arguments, bounds) = input.generics.split_for_impl();
    Ok(quote! {
        impl #generics ::vulkern::nn::Module for #name #arguments #bounds {
            #[allow(unused_variables)]
            fn members(&self, members: &mut ::vulkern::nn::Members) {
                #(#listings)*
            }
        }
    })
}

/// The statement that lists one field.
fn listing((field, member): (&Field, Member)) -> Result<TokenStream> {
    let mut name = match &member {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(at) => at.index.to_string(),
    };
    let (mut skip, mut buffer) = (false, false);
    for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("module")) {
        attribute.parse_nested_meta(|meta| {
            match meta.path.get_ident().map(ToString::to_string).as_deref() {
                Some("skip") => skip = true,
                Some("buffer") => buffer = true,
                Some("rename") => name = meta.value()?.parse::<LitStr>()?.value(),
                _ => return Err(meta.error("expected `skip`, `buffer` or `rename = \"name\"`")),
            }
            Ok(())
        })?;
    }
    // A type that is no member is then reported at its field.
    let value = quote_spanned!(field.ty.span()=> &self.#member);
    Ok(match (skip, buffer) {
        (true, _) => TokenStream::new(),
        (_, true) => quote!(members.buffer(#name, #value);),
        _ => quote!(::vulkern::nn::Member::list(#value, #name, members);),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_it_cannot_follow_is_refused() {
        let message = |source| super::implementation(&syn::parse_str(source).unwrap()).unwrap_err().to_string();
        assert!(message("enum Net {}").contains("only a struct"));
        assert!(message("#[module(skip)] struct Net;").contains("on a field"));
        assert!(message("struct Net(#[module(flatten)] u8);").contains("expected `skip`"));
    }
}
