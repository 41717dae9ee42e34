//! Measures tool search on a catalogue of real tools: its accuracy, and its time at 10,000 tools.
//!
//! `search_quality FOLDER [EMBEDDINGS_URL MODEL]` reads `servers.json` and `tasks.json` from the
//! folder. It fails if we are less accurate than a baseline. `docs/tool-search.md` has the method.

use std::{error::Error, hint::black_box, path::Path, time::Instant};

use bm25::{EmbedderBuilder, Scorer, Tokenizer};
use mcp_core::{
    Json,
    search::{Document, Embedder, Index, Query, ServerInfo},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Deserialize)]
struct Server {
    name: String,
    description: Option<String>,
    tools: Vec<Tool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tool {
    name: String,
    description: Option<String>,
    input_schema: Json,
}

#[derive(Deserialize)]
struct Task {
    task: String,
    steps: Vec<String>,
    tools: Vec<String>,
}

/// A query, and the tools of which any one is a right answer.
type Case<'a> = (&'a str, &'a [String]);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let (folder, endpoint) = match &arguments[..] {
        [folder] => (Path::new(folder), None),
        [folder, url, model] => (Path::new(folder), Some((url, model))),
        _ => return Err("usage: search_quality FOLDER [EMBEDDINGS_URL MODEL]".into()),
    };
    let servers: Vec<Server> = read(&folder.join("servers.json"))?;
    let tasks: Vec<Task> = read(&folder.join("tasks.json"))?;
    let whole: Vec<Case> = tasks.iter().map(|it| (&*it.task, &*it.tools)).collect();
    let steps: Vec<Case> =
        tasks.iter().flat_map(|it| it.steps.iter().map(|step| (&**step, &*it.tools))).collect();
    let (names, texts): (Vec<&str>, Vec<String>) = (servers.iter())
        .flat_map(|server| server.tools.iter().map(move |tool| (server, tool)))
        .map(|(server, tool)| {
            let description = tool.description.as_deref().unwrap_or_default();
            (&*tool.name, format!("{} {} {description}", server.name, tool.name))
        })
        .unzip();
    let labelled: Vec<(&str, Vec<String>)> = (include_str!("search_queries.txt").lines().skip(1))
        .filter_map(|line| line.split_once('|'))
        .map(|(tools, query)| (query, tools.split(',').map(String::from).collect()))
        .collect();
    let mut short: Vec<Case> = labelled.iter().map(|(query, tools)| (*query, &**tools)).collect();
    // They are for one catalogue.
    if !short.iter().all(|(_, tools)| names.contains(&&*tools[0])) {
        short.clear();
    }
    let index = index_of(&servers, 1);
    let ours = |query: &Query| index.search(query, 5, |_| true).into_iter().copied().collect();
    let embedder = endpoint.map(|(url, model)| Embedder::new(url, model, None)).transpose()?;
    let mut tool_vectors = Vec::new();
    if let Some((embedder, (url, model))) = embedder.as_ref().zip(endpoint) {
        embedder.embed(&index.unembedded()).await?;
        tool_vectors = embeddings(url, model, &texts).await?;
    }

    let mut is_as_good = true;
    let sets = [("Tasks", &whole), ("Steps", &steps), ("Short queries", &short)];
    for (title, cases) in sets.into_iter().filter(|(_, cases)| !cases.is_empty()) {
        println!("{title} ({} queries): first result, first five", cases.len());
        let queries: Vec<_> = cases.iter().map(|case| case.0).collect();
        let baseline = report("stemmed BM25", cases, stemmed_bm25(&names, &texts, &queries));
        let by_words = queries.iter().map(|text| ours(&Query::new(text))).collect();
        is_as_good &= is_no_worse(report("ours, by words", cases, by_words), baseline);
        let Some((embedder, (url, model))) = embedder.as_ref().zip(endpoint) else { continue };
        let vectors = embeddings(url, model, &queries).await?;
        let nearest = vectors.iter().map(|query| nearest(&names, &tool_vectors, query)).collect();
        let baseline = report("embeddings alone", cases, nearest);
        let mut by_both = Vec::new();
        for text in queries {
            by_both.push(ours(&embedder.query(text, Vec::new()).await));
        }
        is_as_good &= is_no_worse(report("ours, with embeddings", cases, by_both), baseline);
    }
    time(&servers, 10_000usize.div_ceil(names.len()), &whole);
    if is_as_good { Ok(()) } else { Err("a baseline is more accurate".into()) }
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    Ok(serde_json::from_slice(&std::fs::read(path)?)?)
}

fn documents(server: &Server) -> impl Iterator<Item = (&str, Document)> {
    let info = ServerInfo { name: &server.name, description: server.description.as_deref() };
    server.tools.iter().map(move |tool| {
        (
            &*tool.name,
            Document::new(info, &tool.name, tool.description.as_deref(), &tool.input_schema),
        )
    })
}

fn index_of(servers: &[Server], copies: usize) -> Index<&str> {
    let mut index = Index::default();
    for (copy, server) in (0..copies).flat_map(|copy| servers.iter().map(move |it| (copy, it))) {
        index.set_server(&format!("{copy}/{}", server.name), documents(server));
    }
    index
}

/// Prints how often the first result is right, and how often one of five is. Returns both counts.
fn report(method: &str, cases: &[Case], results: Vec<Vec<&str>>) -> [usize; 2] {
    let hits = |depth| {
        let is_hit = |(case, found): &(&Case, &Vec<&str>)| {
            found.iter().take(depth).any(|name| case.1.iter().any(|right| right == name))
        };
        cases.iter().zip(&results).filter(is_hit).count()
    };
    let percent = |depth| 100.0 * hits(depth) as f64 / cases.len() as f64;
    println!("  {method:24}{:5.1}% {:5.1}%", percent(1), percent(5));
    [hits(1), hits(5)]
}

fn is_no_worse(ours: [usize; 2], baseline: [usize; 2]) -> bool {
    ours[0] >= baseline[0] && ours[1] >= baseline[1]
}

struct Stems;

impl Tokenizer for Stems {
    fn tokenize(&self, text: &str) -> Vec<String> {
        let (stemmer, text) =
            (frostem::Stemmer::new(frostem::Algorithm::English), text.to_lowercase());
        let words = text.split(|c: char| !c.is_alphanumeric());
        let words = words.filter(|word| !word.is_empty() && !stop_words::get("en").contains(word));
        words.map(|word| stemmer.stem(word).into()).collect()
    }
}

fn stemmed_bm25<'a>(names: &[&'a str], texts: &[String], queries: &[&str]) -> Vec<Vec<&'a str>> {
    let texts: Vec<_> = texts.iter().map(String::as_str).collect();
    let weigher =
        EmbedderBuilder::<u32, _>::with_tokenizer_and_fit_to_corpus(Stems, &texts).build();
    let mut scorer = Scorer::<usize>::new();
    texts.iter().enumerate().for_each(|(tool, text)| scorer.upsert(&tool, weigher.embed(text)));
    let search = |query: &&str| {
        let scores = scorer.matches(&weigher.embed(query));
        best_first(names, scores.iter().map(|hit| (hit.id, hit.score)).collect())
    };
    queries.iter().map(search).collect()
}

fn nearest<'a>(names: &[&'a str], tools: &[Vec<f32>], query: &[f32]) -> Vec<&'a str> {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    let cosines = tools.iter().map(|tool| dot(tool, query) / dot(tool, tool).sqrt());
    best_first(names, cosines.enumerate().collect())
}

fn best_first<'a>(names: &[&'a str], mut scores: Vec<(usize, f32)>) -> Vec<&'a str> {
    scores.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    scores.iter().map(|(tool, _)| names[*tool]).collect()
}

async fn embeddings(
    url: &str,
    model: &str,
    texts: &[impl serde::Serialize],
) -> Result<Vec<Vec<f32>>> {
    let (client, mut vectors) = (reqwest::Client::new(), Vec::new());
    for batch in texts.chunks(32) {
        let post =
            client.post(format!("{url}/embeddings")).json(&json!({"model": model, "input": batch}));
        let reply: Value = post.send().await?.error_for_status()?.json().await?;
        for item in reply["data"].as_array().ok_or("the reply has no data")? {
            vectors.push(serde_json::from_value(item["embedding"].clone())?);
        }
    }
    Ok(vectors)
}

fn time(servers: &[Server], copies: usize, cases: &[Case]) {
    let started = Instant::now();
    let mut index = index_of(servers, copies);
    let tools = copies * servers.iter().map(|server| server.tools.len()).sum::<usize>();
    println!("{tools} tools, indexed in {:.0?}", started.elapsed());
    // The fastest of several rounds is the one that other processes disturbed least.
    let fastest = |text| {
        let round = |_| {
            let started = Instant::now();
            black_box(index.search(&Query::new(text), 5, |_| true));
            started.elapsed()
        };
        (0..9).map(round).min().unwrap_or_default()
    };
    let mut times: Vec<_> = cases.iter().map(|case| fastest(case.0)).collect();
    times.sort();
    println!(
        "  a search: median {:.0?}, slowest {:.0?}",
        times[times.len() / 2],
        times[times.len() - 1]
    );
    let started = Instant::now();
    servers
        .iter()
        .for_each(|server| index.set_server(&format!("0/{}", server.name), documents(server)));
    println!("  replacing a server: mean {:.1?}", started.elapsed() / servers.len() as u32);
}
