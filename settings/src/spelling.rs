//! Suggestions for misspelt names.

/// The known name that is at most two slips of the finger from `given`.
pub fn nearest<'a>(given: &str, known: &[&'a str]) -> Option<&'a str> {
    let given = given.to_lowercase();
    let distance = |name: &str| strsim::damerau_levenshtein(&given, &name.to_lowercase());
    known.iter().copied().min_by_key(|name| distance(name)).filter(|name| distance(name) <= 2)
}

/// The same for long names, in which more can go wrong.
pub fn most_alike<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let likeness =
        |name: &str| (strsim::normalized_damerau_levenshtein(given, name) * 100.0) as u32;
    known.into_iter().max_by_key(|name| likeness(name)).filter(|name| likeness(name) >= 60)
}

/// The value that `given` names.
pub fn choose<T: Copy>(given: &str, values: &[(&str, T)]) -> Result<T, String> {
    let found = values.iter().find(|(name, _)| *name == given.trim());
    let names = || values.iter().map(|(name, _)| *name).collect::<Vec<_>>();
    found.map(|(_, value)| *value).ok_or_else(|| unknown("value", given.trim(), &names()))
}

pub fn unknown(what: &str, given: &str, known: &[&str]) -> String {
    match nearest(given, known) {
        Some(meant) => format!("unknown {what} {given:?}; did you mean {meant:?}?"),
        None => format!("unknown {what} {given:?}; use one of: {}", known.join(", ")),
    }
}
