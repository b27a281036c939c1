//! The index of memories. Only its memoir's own thread uses one, so it needs no lock.

use enliven_recall::{self as recall, Entry};
use enliven_scene::Recollection;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyTuple;

#[pyclass(module = "enliven._core")]
#[derive(Default)]
pub struct Index(recall::Index);

type Texts = (PyBackedStr, Option<PyBackedStr>, Option<PyBackedStr>);
type Numbers = (u64, bool, i64, Option<i64>, f32, bool);

/// Reads the leading fields of the `Record` tuple that Python's memory stores return.
fn read(record: &Bound<'_, PyTuple>) -> PyResult<(Numbers, Texts)> {
    let field = |at| record.get_borrowed_item(at);
    let numbers = (
        field(0)?.extract()?,
        field(1)?.extract::<PyBackedStr>()? == "episode",
        field(2)?.extract()?,
        field(3)?.extract()?,
        field(4)?.extract()?,
        field(5)?.is_truthy()?,
    );
    Ok((numbers, (field(6)?.extract()?, field(7)?.extract()?, field(8)?.extract()?)))
}

#[pymethods]
impl Index {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn extend(&mut self, py: Python<'_>, records: Vec<Bound<'_, PyTuple>>) -> PyResult<()> {
        let records = records.iter().map(read).collect::<PyResult<Vec<_>>>()?;
        let bytes = records.iter().map(|(_, it)| it.0.len() + it.1.as_deref().map_or(0, str::len));
        self.0.reserve(records.len(), bytes.sum());
        let add = |((id, episode, at, offset, importance, pinned), texts): &(Numbers, Texts)| {
            self.0.add(&Entry {
                id: *id,
                text: &texts.0,
                reply: texts.1.as_deref(),
                speaker: texts.2.as_deref(),
                at: *at,
                offset: offset.unwrap_or(0),
                importance: *importance,
                pinned: *pinned,
                episode: *episode,
            })
        };
        if py.detach(|| records.iter().all(add)) {
            Ok(())
        } else {
            Err(PyValueError::new_err("memories must be indexed in order of id"))
        }
    }

    fn support(&mut self, id: u64, source: u64) {
        self.0.support(id, source);
    }

    fn remove(&mut self, id: u64) {
        self.0.remove(id);
    }

    fn occurrences(&self, stem: &str) -> Vec<(u64, bool)> {
        recall::occurrences(&self.0, stem)
    }

    #[staticmethod]
    fn stems(text: &str) -> Vec<(String, bool)> {
        recall::stems(text)
    }

    #[staticmethod]
    fn search(
        indexes: Vec<PyRef<'_, Self>>,
        query: Option<&str>,
        limit: usize,
        hidden: Vec<u64>,
        hints: Vec<(u64, f32)>,
    ) -> Vec<u64> {
        let indexes: Vec<_> = indexes.iter().map(|it| &it.0).collect();
        search(&indexes, query, limit, &hidden, &hints)
    }
}

fn search(
    indexes: &[&recall::Index],
    query: Option<&str>,
    limit: usize,
    hidden: &[u64],
    hints: &[(u64, f32)],
) -> Vec<u64> {
    match query {
        Some(text) => recall::search(indexes, text, limit, hidden, hints),
        None => recall::recent(indexes, limit, hidden),
    }
}

/// The compact memories that bear on `query`, best first. As in a memoir, there is an index for
/// each being that they are about, and the one with the latest memory comes last.
pub fn ranked(
    mut all: Vec<Recollection>,
    query: Option<&str>,
    (start, offset, second): (i64, Option<i64>, i64),
) -> Vec<Recollection> {
    all.sort_unstable_by_key(|it| it.id);
    let mut indexes: Vec<(&str, recall::Index)> = Vec::new();
    for it in &all {
        let known = indexes.iter().position(|(about, _)| *about == it.about);
        let mut index = known.map(|at| indexes.remove(at).1).unwrap_or_default();
        let is_in_order = index.add(&Entry {
            id: it.id,
            text: query.map_or("", |_| &it.text),
            reply: None,
            speaker: query.and(it.speaker.as_deref()),
            at: start.saturating_add(i64::from(it.second).saturating_mul(second)),
            offset: offset.unwrap_or(0),
            importance: it.importance as f32,
            pinned: false,
            episode: it.origin != "insight",
        });
        assert!(is_in_order);
        indexes.push((&it.about, index));
    }
    let indexes: Vec<_> = indexes.iter().map(|it| &it.1).collect();
    let places = search(&indexes, query, all.len(), &[], &[]).into_iter();
    let places = places.filter_map(|id| all.binary_search_by_key(&id, |it| it.id).ok());
    places.map(|at| all[at].clone()).collect()
}
