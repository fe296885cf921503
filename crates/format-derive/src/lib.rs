//! `#[derive(Wire)]`, for `streamscope-format` alone. Its `wire` module describes the encoding.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Attribute, Data, DataEnum, DeriveInput, Fields, Ident};

/// Implements `Encode` and `Decode`.
///
/// - `#[wire(added)]` marks a field that was appended to a released type. Where a file lacks it,
///   it has its `Default`.
/// - `#[wire(unknown)]` marks the variant that stands for those of a later release, with default
///   fields. An enum that has none makes the value around it unknown.
#[proc_macro_derive(Wire, attributes(wire))]
pub fn derive_wire(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let derived = syn::parse(input).and_then(|input| derive(&input));
    derived.unwrap_or_else(|e| e.to_compile_error()).into()
}

fn derive(input: &DeriveInput) -> syn::Result<TokenStream> {
    let (encode, decode) = match &input.data {
        Data::Struct(data) => struct_methods(&data.fields)?,
        Data::Enum(data) => enum_methods(data)?,
        Data::Union(_) => return Err(syn::Error::new_spanned(input, "a union has no encoding")),
    };
    let name = &input.ident;
    let types: Vec<_> = input.generics.type_params().map(|p| &p.ident).collect();
    Ok(quote! {
        impl<#(#types: crate::wire::Encode),*> crate::wire::Encode for #name<#(#types),*> {
            #encode
        }
        impl<'a, #(#types: crate::wire::Decode<'a>),*> crate::wire::Decode<'a> for #name<#(#types),*> {
            #decode
        }
    })
}

fn struct_methods(fields: &Fields) -> syn::Result<(TokenStream, TokenStream)> {
    let Body {
        pattern,
        encode,
        decode,
    } = Body::of(quote!(Self), fields)?;
    let encode = quote! {
        #[inline(always)]
        fn encode(&self, out: &mut crate::wire::Writer) {
            out.with_length(#[inline(always)] |out| self.encode_body(out));
        }
        #[inline(always)]
        fn encode_body(&self, out: &mut crate::wire::Writer) {
            let #pattern = self;
            #encode
        }
    };
    let decode = quote! {
        #[inline(always)]
        fn decode(reader: &mut crate::wire::Reader<'a>) -> Result<Self, crate::wire::Fault> {
            reader.within_length(#[inline(always)] |reader| Self::decode_body(reader))
        }
        #[inline(always)]
        fn decode_body(reader: &mut crate::wire::Reader<'a>) -> Result<Self, crate::wire::Fault> {
            Ok(#decode)
        }
    };
    Ok((encode, decode))
}

fn enum_methods(data: &DataEnum) -> syn::Result<(TokenStream, TokenStream)> {
    let (mut encode_arms, mut decode_arms, mut fallback) = (Vec::new(), Vec::new(), None);
    for (variant, tag) in data.variants.iter().zip(0u64..) {
        let name = &variant.ident;
        let Body {
            pattern,
            encode,
            decode,
        } = Body::of(quote!(Self::#name), &variant.fields)?;
        encode_arms.push(quote!(#pattern => out.tagged(#tag, #[inline(always)] |out| { #encode })));
        decode_arms.push(quote!(#tag => Ok(#decode)));
        if is_marked(&variant.attrs, "unknown")? {
            let members = variant.fields.members();
            let stand_in = quote!(Self::#name { #(#members: Default::default()),* });
            fallback = Some(quote!(Err(crate::wire::Fault::Unknown) => Ok(#stand_in),));
        }
    }
    let inline = match data
        .variants
        .iter()
        .all(|variant| variant.fields.is_empty())
    {
        true => quote!(#[inline(always)]),
        false => quote!(#[inline]),
    };
    let encode = quote! {
        #inline
        fn encode(&self, out: &mut crate::wire::Writer) {
            match self { #(#encode_arms,)* }
        }
    };
    let decode = quote! {
        #inline
        fn decode(reader: &mut crate::wire::Reader<'a>) -> Result<Self, crate::wire::Fault> {
            let tag = reader.varint()?;
            let decoded = reader.within_length(#[inline(always)] |reader| match tag {
                #(#decode_arms,)*
                _ => Err(reader.unknown_tag()),
            });
            match decoded { #fallback other => other }
        }
    };
    Ok((encode, decode))
}

/// The code for the fields of a struct or a variant.
struct Body {
    /// Binds the fields for `encode`.
    pattern: TokenStream,
    encode: TokenStream,
    decode: TokenStream,
}

impl Body {
    fn of(path: TokenStream, fields: &Fields) -> syn::Result<Self> {
        // A variant that only wraps a struct shares its length with it.
        let (write, read) = match fields {
            Fields::Unnamed(_) if fields.len() == 1 => (quote!(encode_body), quote!(decode_body)),
            Fields::Unnamed(_) => return Err(syn::Error::new_spanned(fields, "name the fields")),
            _ => (quote!(encode), quote!(decode)),
        };
        let (mut values, mut follows_added) = (Vec::new(), false);
        for field in fields {
            let is_added = is_marked(&field.attrs, "added")?;
            if follows_added && !is_added {
                return Err(syn::Error::new_spanned(field, "mark it `#[wire(added)]`"));
            }
            follows_added = is_added;
            values.push(match is_added {
                true => quote!(reader.added(crate::wire::Decode::decode)?),
                false => quote!(crate::wire::Decode::#read(reader)?),
            });
        }
        let members: Vec<_> = fields.members().collect();
        let names: Vec<_> = (0..fields.len())
            .map(|n| format_ident!("field{n}"))
            .collect();
        Ok(Self {
            pattern: quote!(#path { #(#members: #names),* }),
            encode: quote!(#(crate::wire::Encode::#write(#names, out);)*),
            decode: quote!(#path { #(#members: #values),* }),
        })
    }
}

fn is_marked(attributes: &[Attribute], mark: &str) -> syn::Result<bool> {
    match attributes.iter().find(|a| a.path().is_ident("wire")) {
        None => Ok(false),
        Some(found) if found.parse_args::<Ident>()? == mark => Ok(true),
        Some(found) => Err(syn::Error::new_spanned(found, format!("expected `{mark}`"))),
    }
}
