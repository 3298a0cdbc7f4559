//! Integer expressions in schemas, translated to Rust that evaluates them with checked arithmetic.

use std::collections::HashMap;

/// What a name in an expression stands for.
#[derive(Debug, Clone, Copy)]
pub enum Symbol {
    Fixed(u64),
    /// A position among a launch's values.
    Value(usize),
    Array {
        first: usize,
        len: usize,
    },
}

pub type Scope = HashMap<String, Symbol>;

#[derive(Debug, Clone)]
pub struct Expr {
    pub text: String,
    /// A `u64` expression over `v: &[u64]`, which uses `?` where arithmetic can fail.
    pub rust: String,
}

impl Expr {
    pub fn parse(text: &str, scope: &Scope) -> Result<Self, String> {
        let mut parser = Parser { rest: text, scope, depth: 0 };
        let parsed = parser.choice().and_then(|rust| match parser.rest.trim() {
            "" => Ok(rust),
            rest => Err(format!("unexpected `{rest}`")),
        });
        match parsed {
            Ok(rust) => Ok(Self { text: text.to_owned(), rust }),
            Err(why) => Err(format!("bad expression `{text}`: {why}")),
        }
    }
}

/// Binary operators, loosest first.
const LEVELS: [&[&str]; 5] = [&["||"], &["&&"], &["==", "!=", "<=", ">=", "<", ">"], &["+", "-"], &["*", "/", "%"]];
const MAX_DEPTH: usize = 32;

struct Parser<'a> {
    rest: &'a str,
    scope: &'a Scope,
    depth: usize,
}

type Parsed = Result<String, String>;

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<(), String> {
        if self.eat(token) { Ok(()) } else { Err(format!("expected `{token}`")) }
    }

    fn word(&mut self) -> &'a str {
        let rest = self.rest.trim_start();
        let word;
        (word, self.rest) = rest.split_at(rest.find(|c| !crate::source::is_word(c)).unwrap_or(rest.len()));
        word
    }

    fn choice(&mut self) -> Parsed {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(format!("nested more than {MAX_DEPTH} deep"));
        }
        let mut rust = self.binary(0)?;
        if self.eat("?") {
            let yes = self.choice()?;
            self.expect(":")?;
            rust = format!("(if {rust} != 0 {{ {yes} }} else {{ {} }})", self.choice()?);
        }
        self.depth -= 1;
        Ok(rust)
    }

    fn binary(&mut self, level: usize) -> Parsed {
        let Some(operators) = LEVELS.get(level) else { return self.atom() };
        let mut left = self.binary(level + 1)?;
        while let Some(&operator) = operators.iter().find(|operator| self.eat(operator)) {
            let right = self.binary(level + 1)?;
            let checked = |method: &str| format!("{left}.checked_{method}({right})?");
            left = match operator {
                "+" => checked("add"),
                "-" => checked("sub"),
                "*" => checked("mul"),
                "/" => checked("div"),
                "%" => checked("rem"),
                "||" | "&&" => format!("u64::from({left} != 0 {operator} {right} != 0)"),
                _ => format!("u64::from({left} {operator} {right})"),
            };
        }
        Ok(left)
    }

    fn atom(&mut self) -> Parsed {
        if self.eat("!") { Ok(format!("u64::from({} == 0)", self.value()?)) } else { self.value() }
    }

    fn value(&mut self) -> Parsed {
        if self.eat("(") {
            let inner = self.choice()?;
            return self.expect(")").map(|()| inner);
        }
        let word = self.word();
        if let Ok(number) = word.parse::<u64>() {
            return Ok(format!("{number}u64"));
        }
        if matches!(word, "min" | "max" | "ceil_div") {
            self.expect("(")?;
            let left = self.choice()?;
            self.expect(",")?;
            let right = self.choice()?;
            self.expect(")")?;
            return Ok(match word {
                "ceil_div" => format!("{left}.div_ceil(::core::num::NonZero::new({right})?.get())"),
                _ => format!("{left}.{word}({right})"),
            });
        }
        match self.scope.get(word) {
            Some(Symbol::Fixed(number)) => Ok(format!("{number}u64")),
            Some(Symbol::Value(at)) => Ok(format!("v[{at}]")),
            Some(&Symbol::Array { first, len }) => {
                self.expect("[")?;
                let index = self.word().parse::<usize>().ok().filter(|&index| index < len);
                let index = index.ok_or_else(|| format!("`{word}` takes an index below {len}"))?;
                self.expect("]").map(|()| format!("v[{}]", first + index))
            }
            None if word.is_empty() => Err("expected a number or a name".into()),
            None => Err(format!("`{word}` is not a u32 parameter or a constant")),
        }
    }
}
