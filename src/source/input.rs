//! Reading a file or standard input, gzipped or not, in UTF-8 or UTF-16.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::{Diagnostic, Result, Source, disk};

/// The most that [`Source::read`] takes, after decompression.
const MAX_FILE_BYTES: u64 = 64 << 20;

const STANDARD_INPUT: &str = "-";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// A larger one would start just after a page boundary, where some AMD processors copy at a quarter of their speed.
const BUFFER_BYTES: usize = 64 << 10;

impl Source {
    /// Reads a whole file, or standard input for `-`.
    #[doc(hidden)]
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let name = display_name(path);
        let mut bytes = Vec::new();
        decompressed(path)
            .and_then(|reader| reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| cannot_read(path, &error))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(Diagnostic::error(format!("{name} is larger than {} MiB", MAX_FILE_BYTES >> 20))
                .help("check that it is the file you meant, or split it"));
        }
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        let source = Self::new(name, text);
        match source.text().find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER)) {
            None => Ok(source),
            Some(at) => Err(Diagnostic::error(format!("{} is not UTF-8 text", source.name()))
                .at(source.at(at..at))
                .help("save it as UTF-8, or as UTF-16 with a byte order mark")),
        }
    }
}

/// Opens a file of any size, or standard input for `-`, as a stream of UTF-8. Invalid bytes pass through.
pub fn open(path: impl AsRef<Path>) -> Result<Box<dyn BufRead + Send>> {
    let path = path.as_ref();
    let bytes = decompressed(path).map_err(|error| cannot_read(path, &error))?;
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, text)))
}

/// A file itself, or a folder's files with one of these extensions (before any `.gz`), in order of name.
pub fn files_in(path: &Path, extensions: &[&str]) -> Result<Vec<PathBuf>> {
    if !disk::is_folder(path) {
        return Ok(vec![path.into()]);
    }
    let mut files = disk::list(path).map_err(|error| cannot_read(path, &error))?;
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let extension = name.trim_end_matches(".gz").rsplit_once('.').map(|(_, extension)| extension);
        !name.starts_with('.') && extension.is_some_and(|found| extensions.contains(&found)) && !disk::is_folder(file)
    });
    files.sort();
    Ok(files)
}

/// What messages call a path.
pub fn display_name(path: &Path) -> String {
    if path == Path::new(STANDARD_INPUT) { "<stdin>".into() } else { path.display().to_string() }
}

fn decompressed(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    let mut raw = if path == Path::new(STANDARD_INPUT) { disk::standard_input()? } else { disk::open(path)? };
    let mut magic = Vec::new();
    raw.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut magic)?;
    let gzipped = magic == GZIP_MAGIC;
    let whole = Cursor::new(magic).chain(raw);
    Ok(if gzipped { Box::new(MultiGzDecoder::new(whole)) } else { Box::new(whole) })
}

fn cannot_read(path: &Path, error: &io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot read {}: {error}", display_name(path)))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn file_of(bytes: &[u8]) -> tempfile::NamedTempFile {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(bytes).unwrap();
        file
    }

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    #[test]
    fn every_encoding_gives_the_same_text_whole_or_streamed() {
        let utf16: Vec<u8> = "\u{feff}a: é\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let two_members = [gzip(b"a: "), gzip("é\n".as_bytes())].concat();
        for bytes in ["a: é\n".as_bytes(), "\u{feff}a: é\n".as_bytes(), &utf16, &gzip(&utf16), &two_members] {
            let file = file_of(bytes);
            assert_eq!(Source::read(file.path()).unwrap().text(), "a: é\n");
            assert_eq!(io::read_to_string(open(file.path()).unwrap()).unwrap(), "a: é\n");
        }
    }

    #[test]
    fn other_encodings_are_refused_at_their_line() {
        let error = Source::read(file_of(b"a: 1\nb: caf\xe9\n").path()).unwrap_err();
        assert!(error.message.ends_with("is not UTF-8 text"));
        assert_eq!(error.position.unwrap().line(), 2);
    }

    #[test]
    fn a_small_archive_of_too_much_text_is_refused() {
        let bomb = gzip(&vec![b' '; 1 << 20]).repeat(65);
        assert!(Source::read(file_of(&bomb).path()).unwrap_err().message.ends_with("larger than 64 MiB"));
    }
}
