//! The ops against PyTorch and against plain loops. The modules mirror src/ops; `harness` says how to add a case.

#[path = "../common/mod.rs"]
mod common;

mod harness;

mod nn {
    mod activation;
    mod attention;
    mod attention_heads;
    mod attention_paths;
    mod channels;
    mod chunked_loss;
    mod conv;
    mod cross_entropy;
    mod flow;
    mod grid_sample;
    mod grouped;
    mod layer_norm;
    mod layers;
    mod loss;
    mod modules;
    mod moe;
    mod pool;
    mod projections;
    mod rope;
    mod swiglu;
    mod unfold;
    mod vq;
}

mod tensor {
    mod backward;
    mod bad_arguments;
    mod binary;
    mod bincount;
    mod clamp;
    mod compact;
    mod compare;
    mod concat;
    mod copy;
    mod cumsum;
    mod display;
    mod embedding;
    mod fill;
    mod gather;
    mod higher_order;
    mod integers;
    mod lerp;
    mod linear;
    mod maths;
    mod matmul;
    mod memory_order;
    mod one_hot;
    mod overflow;
    mod overloads;
    mod pad;
    mod pieces;
    mod ramp;
    mod random;
    mod reduce;
    mod remap;
    mod repeat;
    mod sample;
    mod scatter;
    mod select;
    mod slice_assign;
    mod softmax;
    mod sort;
    mod statistics;
    mod tape;
    mod transfer;
    mod unary;
    mod view;
}
