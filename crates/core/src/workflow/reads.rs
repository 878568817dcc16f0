//! Where a template reads an input or a step, and what it does with the value.

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;

/// One use of a name such as `input.topic` or `steps["an-id"].output`.
pub(super) struct Read {
    /// With dots, however it is written.
    pub name: String,
    /// The offset just after it.
    pub end: usize,
    /// No branch or loop can pass it over.
    pub is_sure: bool,
    /// The template provides for its absence.
    pub is_tested: bool,
    /// The filter that makes a text fit for the operator beside it.
    pub filter: Option<&'static str>,
}

pub(super) fn reads(source: &str) -> Vec<Read> {
    let (tokens, spans): (Vec<_>, Vec<_>) =
        tokenize(source, false, SyntaxConfig::default()).map_while(Result::ok).unzip();
    let (mut reads, mut depth, mut has_branched) = (Vec::new(), 0_usize, false);
    // A block's own tag is read whatever becomes of its body.
    let mut opens_block = false;
    for (at, token) in tokens.iter().enumerate() {
        match (token, at.checked_sub(1).map(|before| &tokens[before])) {
            (Token::Ident("if" | "for" | "macro" | "call"), Some(Token::BlockStart)) => opens_block = true,
            (Token::Ident("endif" | "endfor" | "endmacro" | "endcall"), Some(Token::BlockStart)) => {
                depth = depth.saturating_sub(1)
            }
            (Token::BlockEnd, _) => depth += usize::from(std::mem::take(&mut opens_block)),
            (Token::BlockStart | Token::VariableStart, _) => {
                let mut rest = tokens.iter().skip(at + 2).take_while(|token| !ends_tag(token));
                has_branched = rest.any(|token| matches!(token, Token::Ident("if")));
            }
            (Token::Ident("and" | "or"), _) => has_branched = true,
            (Token::Ident(root @ ("input" | "steps")), before) if !matches!(before, Some(Token::Dot)) => {
                let (name, length) = name_from(root, &tokens[at + 1..]);
                let (before, after) = (&tokens[..at], &tokens[at + 1 + length..]);
                reads.push(Read {
                    name,
                    end: spans[at + length].end_offset as usize,
                    is_sure: depth == 0 && !has_branched,
                    is_tested: matches!(
                        after,
                        [Token::Pipe, Token::Ident("default" | "d"), ..] | [Token::Ident("is"), ..]
                    ),
                    filter: filter_for(before, after),
                });
            }
            _ => {}
        }
    }
    reads
}

/// The tag that starts with `include` or the like, and its line.
pub(super) fn other_template(source: &str) -> Option<(usize, &str)> {
    let tokens = Vec::from_iter(tokenize(source, false, SyntaxConfig::default()).map_while(Result::ok));
    tokens.windows(2).find_map(|pair| match pair {
        [(Token::BlockStart, span), (Token::Ident(tag @ ("include" | "import" | "from" | "extends")), _)] => {
            Some((span.start_line.into(), *tag))
        }
        _ => None,
    })
}

fn ends_tag(token: &Token) -> bool {
    matches!(token, Token::BlockEnd | Token::VariableEnd)
}

/// Returns how many of the tokens it takes.
fn name_from(root: &str, tokens: &[Token]) -> (String, usize) {
    let (mut name, mut length) = (root.to_owned(), 0);
    loop {
        let (key, more) = match &tokens[length..] {
            [Token::Dot, Token::Ident(key), ..] => (key, 2),
            [Token::BracketOpen, Token::Str(key), Token::BracketClose, ..] if !key.contains('.') => (key, 3),
            _ => return (name, length),
        };
        (name, length) = (format!("{name}.{key}"), length + more);
    }
}

/// Left alone, the text `"3"` is greater than 5, and `"false"` is true.
fn filter_for(before: &[Token], after: &[Token]) -> Option<&'static str> {
    let orders = |token: &Token| matches!(token, Token::Lt | Token::Lte | Token::Gt | Token::Gte);
    let compares = |token: &Token| orders(token) || matches!(token, Token::Eq | Token::Ne);
    let joins = |token: &Token| matches!(token, Token::Ident("and" | "or" | "not"));
    let (left, right) = (before.last()?, after.first()?);
    let is_operand = (compares(left) || joins(left) || matches!(left, Token::ParenOpen))
        && (compares(right) || matches!(right, Token::Ident("and" | "or") | Token::ParenClose));
    let (operator, other) = match (before, after) {
        _ if !is_operand => return None,
        (_, [operator, other, ..]) | ([.., other, operator], _) if compares(operator) => (operator, other),
        _ => return (joins(left) || joins(right)).then_some("truth"),
    };
    match other {
        Token::Str(_) | Token::String(_) | Token::Ident("string") => None,
        Token::Int(_) | Token::Float(_) | Token::Minus => Some("number"),
        Token::Ident("true" | "false" | "True" | "False") => Some("truth"),
        _ => orders(operator).then_some("number"),
    }
}
