// A fused program picks its functions step by step. It defines FUNCTIONS and OPERATORS to say which it has, so that the
// others are dropped before the driver would inline them into every step.
#ifndef FUNCTIONS
#define FUNCTIONS(name) true
#define OPERATORS(name) true
#endif
#define CASE(may_be, name) case name: if (!may_be(name)) break;
