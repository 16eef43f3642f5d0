mod access;
mod news;
mod sending;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use daybook_storage::{
    Lane,
    intercept::{Call, Verdict},
};

use super::*;
use crate::{
    Actor, Caller, Kind, RerunRequest,
    runs::tests::{DAY, World, sale},
};

const BOOKS: &str = "[subscriptions.books]\nwebhook = \"https://books.test/hook\"\n";

/// Keeps every letter, and refuses those for some destinations.
#[derive(Default)]
struct Post {
    letters: Mutex<Vec<Letter>>,
    refusals: Mutex<BTreeMap<String, Setback>>,
}

#[async_trait]
impl Courier for Post {
    async fn carry(&self, letter: &Letter) -> Result<(), Setback> {
        self.letters.lock().unwrap().push(letter.clone());
        self.refusals.lock().unwrap().get(&letter.to.to_string()).cloned().map_or(Ok(()), Err)
    }
}

impl Post {
    fn take(&self) -> Vec<Letter> {
        std::mem::take(&mut self.letters.lock().unwrap())
    }

    fn refuse_books(&self, setback: Setback) {
        self.refusals.lock().unwrap().insert("https://books.test/…".to_owned(), setback);
    }

    /// The new letters, each as in `revised 3: 105, was 100`.
    fn told(&self) -> Vec<String> {
        let gross = |summary: &Summary| summary.totals.row(0).get("gross").unwrap().to_owned();
        let tell = |letter: Letter| {
            let (Body::Bulletin(bulletin) | Body::Sample(bulletin)) = letter.body else {
                return "code".to_owned();
            };
            let now = bulletin.figures.map_or_default(|figures| format!(": {}", gross(&figures)));
            let was = bulletin.previous.map_or_default(|previous| format!(", was {}", gross(&previous)));
            format!("{} {}{now}{was}", bulletin.news.name(), bulletin.run.revision)
        };
        self.take().into_iter().map(tell).collect()
    }
}

/// The usual report with a sale of 100, and these subscriptions.
async fn subscribed(subscriptions: &str) -> (World, Arc<Post>) {
    let (mut world, post) = (World::new(subscriptions).await, Arc::new(Post::default()));
    world.engine = world.engine.with_courier(post.clone());
    world.send(&[sale("a", 100)]).await;
    (world, post)
}

async fn deliveries(world: &World) -> Vec<Delivery> {
    world.engine.deliveries(&*world.acme().await, None, 1000).await.unwrap().items
}

async fn rerun(world: &World, notify: bool) {
    let request = RerunRequest { reason: "a test".to_owned(), definition: None, notify };
    world.finish(&world.rerun(&request, None).await.unwrap().run).await;
}
