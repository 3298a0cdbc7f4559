//! What a model is made of: named parameters, buffers and smaller modules.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::tensor::Origin;
use crate::{AnyTensor, Element, Float, StateDict, Tensor};

/// A layer or a model. It lists its members, and gets the rest. Its `forward` is its own, with any arguments.
///
/// A `Vec`, a slice or an array of modules is a module whose members are called `0`, `1` and so on. In a
/// `BTreeMap`, as in a `ModuleDict`, they are called by their keys.
pub trait Module {
    /// Lists this module's own parameters, buffers, modules and mode.
    fn members(&self, members: &mut Members);

    /// The parameters with their dotted names, in the order of [`members`](Self::members). A tied one comes once.
    fn named_parameters(&self) -> Vec<(String, AnyTensor)> {
        let mut parameters = Members::of(self).parameters;
        let mut seen = HashSet::new();
        parameters.retain(|(_, parameter)| parameter.leaf_id().is_none_or(|id| seen.insert(id)));
        parameters
    }

    /// The parameters, as an optimiser takes them.
    fn parameters(&self) -> Vec<AnyTensor> {
        self.named_parameters().into_iter().map(|(_, parameter)| parameter).collect()
    }

    /// The state that is saved and not trained, such as running statistics.
    fn named_buffers(&self) -> Vec<(String, AnyTensor)> {
        Members::of(self).buffers
    }

    /// The parameters and the buffers. A tied parameter is there under each of its names.
    ///
    /// If two tensors are listed under one name, saving or loading the result is an error that gives the name.
    fn state_dict(&self) -> StateDict {
        let Members { parameters, buffers, .. } = Members::of(self);
        let mut state = StateDict::new();
        for (name, tensor) in parameters.into_iter().chain(buffers) {
            match state.get_mut(&name) {
                Some(first) if first.identity() != tensor.identity() => *first = tensor.with_origin(Origin::NameClash),
                Some(_) => {}
                None => state.extend([(name, tensor)]),
            }
        }
        state
    }

    /// Puts every layer in training mode, in which it starts. A graph keeps the mode of its capture.
    fn train(&self) {
        Members::of(self).modes.iter().for_each(|mode| mode.0.store(true, Relaxed));
    }

    /// Puts every layer in evaluation mode. Gradients are still recorded, unless under [`no_grad`](crate::no_grad).
    fn eval(&self) {
        Members::of(self).modes.iter().for_each(|mode| mode.0.store(false, Relaxed));
    }

    /// [Freezes](Tensor::freeze) every parameter.
    fn freeze(&self) {
        self.parameters().iter().for_each(|parameter| parameter.set_frozen(true));
    }

    /// Undoes [`freeze`](Self::freeze). An optimiser that holds the parameters goes on from where it stopped.
    fn unfreeze(&self) {
        self.parameters().iter().for_each(|parameter| parameter.set_frozen(false));
    }
}

/// The list that [`Module::members`] fills.
#[derive(Debug)]
pub struct Members {
    prefix: String,
    parameters: Vec<(String, AnyTensor)>,
    buffers: Vec<(String, AnyTensor)>,
    modes: Vec<TrainingMode>,
}

impl Members {
    fn of(module: &(impl Module + ?Sized)) -> Self {
        let mut members =
            Self { prefix: String::new(), parameters: Vec::new(), buffers: Vec::new(), modes: Vec::new() };
        module.members(&mut members);
        members
    }

    /// Adds a tensor from [`requires_grad`](Tensor::requires_grad), or nothing for `None`.
    pub fn parameter<'a, T: Float>(&mut self, name: &str, tensor: impl Into<Option<&'a Tensor<T>>>) -> &mut Self {
        self.parameters.extend(tensor.into().map(|tensor| (self.prefix.clone() + name, tensor.into())));
        self
    }

    /// Adds a tensor that is saved and not trained, or nothing for `None`.
    pub fn buffer<'a, T: Element>(&mut self, name: &str, tensor: impl Into<Option<&'a Tensor<T>>>) -> &mut Self {
        self.buffers.extend(tensor.into().map(|tensor| (self.prefix.clone() + name, tensor.into())));
        self
    }

    /// Adds the members of `module`, with `name` and a dot before their names.
    pub fn module(&mut self, name: &str, module: &(impl Module + ?Sized)) -> &mut Self {
        let outer = self.prefix.len();
        self.prefix.extend([name, "."]);
        module.members(self);
        self.prefix.truncate(outer);
        self
    }

    /// Adds the switch that [`Module::train`] and [`Module::eval`] set.
    pub fn mode(&mut self, mode: &TrainingMode) -> &mut Self {
        self.modes.push(mode.clone());
        self
    }
}

/// Whether a layer trains or evaluates. It starts as training, and clones share it.
#[derive(Debug, Clone)]
pub struct TrainingMode(Arc<AtomicBool>);

impl Default for TrainingMode {
    fn default() -> Self {
        Self(Arc::new(true.into()))
    }
}

impl TrainingMode {
    /// Whether the layer trains.
    pub fn is_training(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// A field that `#[derive(Module)]` can list.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a module nor a parameter",
    note = "mark the field `#[module(skip)]`, or for a tensor that is not trained `#[module(buffer)]`"
)]
pub trait Member {
    /// Adds this to `members` under `name`.
    fn list(&self, name: &str, members: &mut Members);
}

impl<M: Module> Member for M {
    fn list(&self, name: &str, members: &mut Members) {
        members.module(name, self);
    }
}

impl<T: Float> Member for Tensor<T> {
    fn list(&self, name: &str, members: &mut Members) {
        members.parameter(name, self);
    }
}

impl<T: Float> Member for Option<Tensor<T>> {
    fn list(&self, name: &str, members: &mut Members) {
        members.parameter(name, self);
    }
}

impl<T: Float> Member for Vec<Tensor<T>> {
    fn list(&self, name: &str, members: &mut Members) {
        list_parameters(self.iter().enumerate(), name, members);
    }
}

impl<T: Float, const N: usize> Member for [Tensor<T>; N] {
    fn list(&self, name: &str, members: &mut Members) {
        list_parameters(self.iter().enumerate(), name, members);
    }
}

impl<K: Display, T: Float> Member for BTreeMap<K, Tensor<T>> {
    fn list(&self, name: &str, members: &mut Members) {
        list_parameters(self.iter(), name, members);
    }
}

/// As a `ParameterList` or a `ParameterDict` names them.
fn list_parameters<'a, T: Float>(
    all: impl Iterator<Item = (impl Display, &'a Tensor<T>)>,
    name: &str,
    members: &mut Members,
) {
    for (key, tensor) in all {
        members.parameter(&format!("{name}.{key}"), tensor);
    }
}

impl Member for TrainingMode {
    fn list(&self, _: &str, members: &mut Members) {
        members.mode(self);
    }
}

impl<M: Module> Module for [M] {
    fn members(&self, members: &mut Members) {
        for (at, module) in self.iter().enumerate() {
            members.module(&at.to_string(), module);
        }
    }
}

impl<M: Module, const N: usize> Module for [M; N] {
    fn members(&self, members: &mut Members) {
        self[..].members(members);
    }
}

impl<M: Module> Module for Vec<M> {
    fn members(&self, members: &mut Members) {
        self[..].members(members);
    }
}

impl<K: Display, M: Module> Module for BTreeMap<K, M> {
    fn members(&self, members: &mut Members) {
        for (key, module) in self {
            members.module(&key.to_string(), module);
        }
    }
}

impl<M: Module> Module for Option<M> {
    fn members(&self, members: &mut Members) {
        self.iter().for_each(|module| module.members(members));
    }
}

impl<M: Module + ?Sized> Module for Box<M> {
    fn members(&self, members: &mut Members) {
        M::members(self, members);
    }
}
