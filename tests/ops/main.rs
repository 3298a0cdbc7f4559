//! The ops against PyTorch and against plain loops. The modules mirror src/ops; `harness` says how to add a case.

#[path = "../common/mod.rs"]
mod common;

mod harness;

mod nn {
    mod activation;
    mod attention;
    mod cross_entropy;
    mod layer_norm;
}

mod tensor {
    mod binary;
    mod concat;
    mod copy;
    mod display;
    mod embedding;
    mod fill;
    mod linear;
    mod matmul;
    mod random;
    mod reduce;
    mod softmax;
    mod transfer;
    mod unary;
    mod view;
}
