//! What a state knows beyond its names: two tensors under one name, whose an optimiser's state is, and a loader's order.

use std::collections::HashMap;

use crate::tensor::Origin;
use crate::{Error, Result, StateDict};

pub fn expect_named_apart(op: &'static str, state: &StateDict) -> Result<()> {
    match state.iter().find(|(_, tensor)| matches!(tensor.origin.as_deref(), Some(Origin::NameClash))) {
        Some((name, _)) => Err(Error::argument(
            op,
            "state",
            "of a module whose members are named apart",
            format_args!("{name:?} twice"),
        )),
        None => Ok(()),
    }
}

/// The metadata with which a file tells this state from another's.
pub fn metadata(state: &StateDict) -> Vec<(String, String)> {
    let orders = orders(state).map(|(name, order)| (format!("order.{name}"), order.into()));
    owners(state).iter().flat_map(Owner::metadata).chain(orders).collect()
}

/// Why a file with this metadata holds another's state. One that does not say is taken to fit.
pub fn mismatch<'a>(state: &StateDict, metadata: impl Fn(&str) -> Option<&'a str>) -> Option<String> {
    let other_order = |(name, own)| {
        let saved = metadata(&format!("order.{name}")).filter(|saved| *saved != own)?;
        Some(format!("holds as {name:?} the place of a loader with {saved}, not with {own}"))
    };
    owners(state).iter().find_map(|owner| owner.mismatch(&metadata)).or_else(|| orders(state).find_map(other_order))
}

fn orders(state: &StateDict) -> impl Iterator<Item = (&str, &str)> {
    state.iter().filter_map(|(name, tensor)| match tensor.origin.as_deref()? {
        Origin::Order(order) => Some((name.as_str(), order.as_str())),
        _ => None,
    })
}

/// Whose the optimiser's state under `name` is. PyTorch's names give only a parameter's place in a list.
struct Owner<'a> {
    name: &'a str,
    algorithm: &'static str,
    /// The parameter's own name, if it is in the same state.
    parameter: Option<&'a str>,
    seniority: String,
}

fn owners(state: &StateDict) -> Vec<Owner<'_>> {
    let names: HashMap<_, _> = state.iter().rev().map(|(name, tensor)| (tensor.identity(), name.as_str())).collect();
    let owned = state.iter().filter_map(|(name, tensor)| match tensor.origin.as_deref()? {
        Origin::Optimizer { algorithm, parameter, seniority } => {
            let parameter = names.get(&parameter.identity()).copied();
            Some(Owner { name, algorithm, parameter, seniority: seniority.to_string() })
        }
        _ => None,
    });
    owned.collect()
}

impl Owner<'_> {
    fn key(&self, what: &str) -> String {
        format!("{what}.{}", self.name)
    }

    fn metadata(&self) -> impl Iterator<Item = (String, String)> {
        let values =
            [("algorithm", Some(self.algorithm)), ("parameter", self.parameter), ("seniority", Some(&self.seniority))];
        values.into_iter().filter_map(|(what, value)| Some((self.key(what), value?.into())))
    }

    fn mismatch<'a>(&self, metadata: impl Fn(&str) -> Option<&'a str>) -> Option<String> {
        let (name, saved) = (self.name, |what| metadata(&self.key(what)));
        if let Some(saved) = saved("algorithm").filter(|saved| *saved != self.algorithm) {
            return Some(format!(
                "holds the state of the optimiser {saved} as {name:?}, not that of {}",
                self.algorithm
            ));
        }
        let hint = "list the parameters in the same order as when it was saved";
        match (saved("parameter"), self.parameter) {
            (Some(saved), Some(own)) => {
                (saved != own).then(|| format!("holds the state of {saved:?} as {name:?}, not that of {own:?}: {hint}"))
            }
            _ => saved("seniority")
                .filter(|saved| *saved != self.seniority)
                .map(|_| format!("holds another parameter's state as {name:?}: {hint}")),
        }
    }
}
