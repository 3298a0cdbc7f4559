//! The messages of onnx.proto. Nested ones stay bytes until they are asked for: they share the file's memory, nothing
//! recurses, and what we do not read is saved as it was.

use prost::Message;
use prost::bytes::Bytes;

#[derive(Clone, Message)]
pub struct Model {
    #[prost(int64, optional, tag = 1)]
    pub ir_version: Option<i64>,
    #[prost(bytes = "bytes", optional, tag = 2)]
    producer_name: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = 3)]
    producer_version: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = 4)]
    domain: Option<Bytes>,
    #[prost(int64, optional, tag = 5)]
    model_version: Option<i64>,
    #[prost(bytes = "bytes", optional, tag = 6)]
    doc_string: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = 7)]
    pub graph: Option<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = 8)]
    pub opset_import: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = 14)]
    metadata_props: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = 20)]
    training_info: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = 25)]
    pub functions: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = 26)]
    configuration: Vec<Bytes>,
}

#[derive(Clone, Message)]
pub struct OperatorSet {
    #[prost(string, tag = 1)]
    pub domain: String,
    #[prost(int64, tag = 2)]
    pub version: i64,
}

#[derive(Clone, Message)]
pub struct Graph {
    #[prost(bytes = "bytes", repeated, tag = 1)]
    pub node: Vec<Bytes>,
    #[prost(bytes = "bytes", optional, tag = 2)]
    name: Option<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = 5)]
    pub initializer: Vec<Bytes>,
    #[prost(bytes = "bytes", optional, tag = 10)]
    doc_string: Option<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = 11)]
    pub input: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = 12)]
    pub output: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = 13)]
    value_info: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = 14)]
    quantization_annotation: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = 15)]
    pub sparse_initializer: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = 16)]
    metadata_props: Vec<Bytes>,
}

#[derive(Clone, Message)]
pub struct Function {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, repeated, tag = 4)]
    pub input: Vec<String>,
    #[prost(string, repeated, tag = 5)]
    pub output: Vec<String>,
    #[prost(bytes = "bytes", repeated, tag = 7)]
    pub node: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = 9)]
    pub opset_import: Vec<Bytes>,
    #[prost(string, tag = 10)]
    pub domain: String,
    #[prost(bytes = "bytes", repeated, tag = 11)]
    pub attribute_proto: Vec<Bytes>,
    #[prost(string, tag = 13)]
    pub overload: String,
}

#[derive(Clone, Message)]
pub struct Node {
    #[prost(string, repeated, tag = 1)]
    pub input: Vec<String>,
    #[prost(string, repeated, tag = 2)]
    pub output: Vec<String>,
    #[prost(string, tag = 3)]
    pub name: String,
    #[prost(string, tag = 4)]
    pub op_type: String,
    #[prost(bytes = "bytes", repeated, tag = 5)]
    pub attribute: Vec<Bytes>,
    #[prost(string, tag = 7)]
    pub domain: String,
    #[prost(string, tag = 8)]
    pub overload: String,
}

#[derive(Clone, Message)]
pub struct Attribute {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(float, tag = 2)]
    pub f: f32,
    #[prost(int64, tag = 3)]
    pub i: i64,
    #[prost(bytes = "bytes", optional, tag = 4)]
    pub s: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = 5)]
    pub t: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = 6)]
    pub g: Option<Bytes>,
    #[prost(float, repeated, tag = 7)]
    pub floats: Vec<f32>,
    #[prost(int64, repeated, tag = 8)]
    pub ints: Vec<i64>,
    #[prost(bytes = "bytes", repeated, tag = 9)]
    pub strings: Vec<Bytes>,
    #[prost(int32, tag = 20)]
    pub kind: i32,
    #[prost(string, tag = 21)]
    pub ref_attr_name: String,
}

#[derive(Clone, Message)]
pub struct Tensor {
    #[prost(int64, repeated, tag = 1)]
    pub dims: Vec<i64>,
    #[prost(int32, tag = 2)]
    pub data_type: i32,
    #[prost(bytes = "bytes", optional, tag = 3)]
    pub segment: Option<Bytes>,
    #[prost(float, repeated, tag = 4)]
    pub float_data: Vec<f32>,
    #[prost(int32, repeated, tag = 5)]
    pub int32_data: Vec<i32>,
    #[prost(int64, repeated, tag = 7)]
    pub int64_data: Vec<i64>,
    #[prost(string, tag = 8)]
    pub name: String,
    #[prost(bytes = "bytes", optional, tag = 9)]
    pub raw_data: Option<Bytes>,
    #[prost(double, repeated, tag = 10)]
    pub double_data: Vec<f64>,
    #[prost(uint64, repeated, tag = 11)]
    pub uint64_data: Vec<u64>,
    #[prost(bytes = "bytes", optional, tag = 12)]
    doc_string: Option<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = 13)]
    pub external_data: Vec<Bytes>,
    #[prost(int32, tag = 14)]
    pub data_location: i32,
    #[prost(bytes = "bytes", repeated, tag = 16)]
    metadata_props: Vec<Bytes>,
}

#[derive(Clone, Message)]
pub struct Entry {
    #[prost(string, tag = 1)]
    pub key: String,
    #[prost(string, tag = 2)]
    pub value: String,
}

#[derive(Clone, Message)]
pub struct ValueInfo {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(message, optional, tag = 2)]
    pub kind: Option<Type>,
}

#[derive(Clone, Message)]
pub struct Type {
    #[prost(message, optional, tag = 1)]
    pub tensor_type: Option<TensorType>,
    #[prost(bytes = "bytes", optional, tag = 4)]
    pub sequence_type: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = 5)]
    pub map_type: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = 8)]
    pub sparse_tensor_type: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = 9)]
    pub optional_type: Option<Bytes>,
}

#[derive(Clone, Message)]
pub struct TensorType {
    #[prost(int32, tag = 1)]
    pub elem_type: i32,
    #[prost(message, optional, tag = 2)]
    pub shape: Option<Shape>,
}

#[derive(Clone, Message)]
pub struct Shape {
    #[prost(bytes = "bytes", repeated, tag = 1)]
    pub dim: Vec<Bytes>,
}

#[derive(Clone, Message)]
pub struct Dimension {
    #[prost(int64, optional, tag = 1)]
    pub dim_value: Option<i64>,
    #[prost(string, tag = 2)]
    pub dim_param: String,
}

/// A fault of the file, as the end of a sentence about it.
pub type Parsed<T> = Result<T, String>;

pub fn decode<M: Message + Default>(bytes: &Bytes) -> Parsed<M> {
    M::decode(bytes.clone()).map_err(|error| format!("is cut short, or is no ONNX model: {error}"))
}

pub fn encode(message: &impl Message) -> Bytes {
    message.encode_to_vec().into()
}
