//! Keeps pages back while their incidents are silenced, and sends them when that ends.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::schedule::{self, Schedule};
use crate::domain::view::silence::{Silence, Silencer};
use crate::history::incidents::Incidents;
use crate::log::OrLog;
use crate::store::incident_record::Record;
use crate::store::pages::Spooled;
use crate::store::resolution::MCPOPS;
use crate::store::silences::{self, Silences};
use crate::store::{Context, clock};

const POLL: Duration = Duration::from_millis(500);
/// How long parsed silences are used while no file is added or removed. Parsing them for each page would be slow.
const FRESH_FOR: Duration = Duration::from_secs(1);

struct Parsed {
    ids: Vec<String>,
    at: Instant,
    silencer: Arc<Silencer>,
}

/// The silence that covers an incident now. An incident whose file cannot be read is not silenced.
pub fn covering(context: &Context, id: &str) -> Option<Silence> {
    static PARSED: Mutex<Option<Parsed>> = Mutex::new(None);
    let ids = silences::ids(&context.state).ok().filter(|ids| !ids.is_empty())?;
    let mut parsed = PARSED.lock();
    parsed.take_if(|known| known.ids != ids || known.at.elapsed() > FRESH_FOR);
    let parse = || silences::silencer(&Silences::read(&context.state).active, &context.config.tenants.aliases).into();
    let silencer = parsed.get_or_insert_with(|| Parsed { ids, at: Instant::now(), silencer: parse() }).silencer.clone();
    drop(parsed);
    silencer.covering(&Incidents::one_of_ours(context, id)?, clock::now()).cloned()
}

/// Whether a silence keeps the page back, and its file does not say so yet.
pub fn is_news(schedule: &Schedule, spooled: &Spooled) -> bool {
    schedule.silence.as_ref().map(|silence| silence.until) > spooled.page.silenced_until
}

/// Records that a silence keeps a claimed page back, so that the page does not grow too old to send meanwhile.
pub fn note(context: &Context, schedule: &Schedule, spooled: &mut Spooled, say: &dyn Fn(String)) {
    let Some(Silence { id, filter, by, until, .. }) = schedule.silence.as_ref().filter(|_| is_news(schedule, spooled))
    else {
        return;
    };
    let news = format!("silenced by {by} until {} ({id}: {filter})", until.rfc3339());
    let noted = spooled.note_silence(*until).and_then(|()| {
        say(format!("{}: {news}", spooled.page.notice.id));
        Record::update(context, &spooled.page.notice.id, |record| record.log(MCPOPS, &news))
    });
    noted.or_log("record that a page is silenced");
}

/// Stays while any page is silenced, and sends each one when its silence ends, since `watch` may not be running.
///
/// Returns the context with the config as it is by then. `None` if no page is silenced, or another sender waits.
pub fn wait_for_ends(context: &Context) -> Option<Context> {
    // A silence may have ended since this sender last looked, so a page that was kept back and is due counts too.
    let is_any_waiting = |context: &Context, counts_due: bool| {
        Spooled::all(&context.state).filter(|spooled| spooled.page.silenced_until.is_some()).any(|spooled| {
            let Schedule { silence, due, .. } = schedule::of(context, &spooled.page);
            silence.is_some() || counts_due && spooled.page.attempts.is_empty() && !due.is_empty()
        })
    };
    let _lock = is_any_waiting(context, true).then(|| silences::claim_waiting(&context.state))??;
    let mut context = context.clone();
    loop {
        std::thread::sleep(POLL);
        context = context.reload().unwrap_or(context);
        super::sweep(&context, &|_| {});
        if !is_any_waiting(&context, false) {
            return Some(context);
        }
    }
}
