//! One page of a long list.

use askama::Template;

use super::{form::Fields, text::grouped};

pub(super) const PAGE_SIZE: usize = 50;

#[derive(Template)]
#[template(path = "pager.html")]
pub(super) struct Pager {
    pub number: usize,
    pub total: usize,
    search: String,
}

impl Pager {
    pub(super) fn wanted(query: &Fields) -> usize {
        query.text("page").parse().unwrap_or(1).max(1)
    }

    /// The page that the query asks for, or the last one if the list is shorter.
    pub(super) fn new(query: &Fields, total: usize) -> Self {
        let number = Self::wanted(query).min(total.div_ceil(PAGE_SIZE).max(1));
        Self { number, total, search: query.text("q").into() }
    }

    /// Cuts a whole list down to the page that the query asks for.
    pub(super) fn cut<T>(query: &Fields, all: Vec<T>) -> (Vec<T>, Self) {
        let pager = Self::new(query, all.len());
        (all.into_iter().skip(pager.skipped()).take(PAGE_SIZE).collect(), pager)
    }

    fn skipped(&self) -> usize {
        (self.number - 1) * PAGE_SIZE
    }

    fn has_more(&self) -> bool {
        self.skipped() + PAGE_SIZE < self.total
    }

    fn range(&self) -> String {
        let (first, last) = (self.skipped() + 1, self.total.min(self.skipped() + PAGE_SIZE));
        format!("{}–{} of {}", grouped(first), grouped(last), grouped(self.total))
    }
}

impl askama::filters::HtmlSafe for Pager {}
