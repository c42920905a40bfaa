//! Names in messages and files: guessing which was meant, listing them, and finding a free one.

/// The candidate that `word` most likely misspells, whatever its case.
pub fn nearest<T: AsRef<str>>(word: &str, candidates: impl IntoIterator<Item = T>) -> Option<T> {
    let word = word.to_lowercase();
    let allowed = (word.len() / 3).clamp(1, 4);
    let plausible = candidates.into_iter().filter(|candidate| candidate.as_ref().len().abs_diff(word.len()) <= allowed);
    let scored =
        plausible.map(|candidate| (strsim::osa_distance(&word, &candidate.as_ref().to_lowercase()), candidate));
    scored.filter(|(distance, _)| *distance <= allowed).min_by_key(|(distance, _)| *distance).map(|(_, found)| found)
}

/// "did you mean `X`?", if a candidate is near enough.
pub fn did_you_mean(word: &str, candidates: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    nearest(word, candidates).map(|found| format!("did you mean `{}`?", found.as_ref()))
}

/// `a`, `a and b`, or `a, b, c and 4 more`. None without names.
pub fn listed(names: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    const SHOWN: usize = 3;
    let names: Vec<_> = names.into_iter().map(|name| name.to_string()).collect();
    Some(match names.split_last()? {
        (only, []) => only.clone(),
        (last, others) if others.len() < SHOWN => format!("{} and {last}", others.join(", ")),
        _ => format!("{} and {} more", names[..SHOWN].join(", "), names.len() - SHOWN),
    })
}

/// The first of `stem`, `stem-2`, `stem-3`… that is free.
pub fn free_name(stem: &str, mut is_free: impl FnMut(&str) -> bool) -> String {
    let mut names = std::iter::once(stem.to_string()).chain((2..).map(|number| format!("{stem}-{number}")));
    names.find(|name| is_free(name)).expect("there is always another number")
}
