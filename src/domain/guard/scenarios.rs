//! Plays the files in `fixtures/guards` through the masks, the fold and the guards, on a clock that jumps.
//!
//! A line holds steps separated by ` | `. `5x` before them repeats the line, with `{n}` as the round, and a fresh
//! `{uuid}` and `{time}`. A file starts under `unattended`.
//!
//! | Step | Meaning |
//! |---|---|
//! | `set KEY = VALUE` | A profile key |
//! | `released` | The file runs under a policy that the first release stored |
//! | `call SERVER/TOOL ARGUMENTS -> TEXT` | An admitted call and its result; a name ending in `/list` is a method, and the server `builtin` is the host |
//! | `call … -> 300 KB` | The same, with a result of that size |
//! | `fail …`, `input …`, `image …` | The same, answered with an error, a request for input or an image |
//! | `refused … -> WORDS` | A call whose refusal has these words |
//! | `open …`, `subscribe` | A call or a subscription that gets no answer |
//! | `send … -> ERROR`, `answer` | Calls in flight together, and then all their errors |
//! | `turn USD`, `reject STATUS WORDS` | A model's response or error; also `retry` by its SDK, and `give-up` |
//! | `progress`, `ask-turn` | Progress on the open call; a request that the meter must refuse for the turn cap |
//! | `offer`, `no-room`, `compact`, `carried N` | An image is admitted or refused; the host drops some |
//! | `wait SECONDS`, `hold`, `release`, `resume` | Time passes, or a person acts |
//! | `status WORD`, `says WORDS` | The session's status, and words in its worst finding |
//! | `incidents KIND…`, `killed KIND` | All that were filed so far, and the guard that killed; or `none` |
//! | `critical KIND…` | The incidents that paged; or `none` |

use std::fs;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use crate::config::Config;
use crate::domain::engine::{self, Mode};
use crate::domain::event::detection::Severity;
use crate::domain::event::images::{ImageEvent, Offer};
use crate::domain::event::usage::{Compaction, ModelError, Pricing, Source, Tokens, Turn};
use crate::domain::event::{Actor, Call, Event, Images, Opening, Outcome, Record, Reply, Role};
use crate::domain::guard;
use crate::domain::id::EntryId;
use crate::domain::money::Usd;
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::verdict::Verdict;
use crate::domain::view::summary::{Outside, Summary};
use crate::wire::classify::classify;
use crate::wire::json::Json;
use crate::wire::jsonrpc::Message;
use crate::wire::mcp::{Ask, ReturnAddress};
use crate::wire::{mask, reply};

#[derive(Default)]
struct Player {
    session: Session,
    now: Time,
    entries: u64,
    unanswered: Vec<Reply>,
}

/// The error is the message of a failed step.
type Checked = Result<(), String>;

fn expect(holds: bool, seen: impl std::fmt::Debug) -> Checked {
    if holds { Ok(()) } else { Err(format!("found {seen:?}")) }
}

impl Player {
    fn record(&mut self, event: Event) -> Verdict {
        let verdict = self.session.apply(&Record::new(self.now, event));
        engine::run_guards(&mut self.session, self.now, Mode::Enforce);
        verdict
    }

    fn step(&mut self, step: &str) -> Checked {
        self.entries += 1;
        self.now = self.now + Duration::from_millis(100);
        let (verb, rest) = step.split_once(' ').unwrap_or((step, ""));
        let (id, operator) = (EntryId(self.entries), Actor::Operator("ada".into()));
        let event = match verb {
            "call" | "fail" | "input" | "image" | "refused" | "open" | "send" => return self.call(id, verb, rest),
            "answer" => {
                for reply in std::mem::take(&mut self.unanswered) {
                    self.record(Event::Reply(reply));
                }
                return Ok(());
            }
            "released" => {
                let mut stored = json!(self.session.policy());
                stored.as_object_mut().unwrap().remove("sees_progress");
                self.session.opening.policy = serde_json::from_value(stored).unwrap();
                return Ok(());
            }
            "reject" | "retry" | "give-up" => model_error(id, verb, rest),
            "subscribe" => Event::Call(Call { id, role: Role::Routine, ..Call::default() }),
            "turn" => turn(id, rest),
            "progress" => Event::Progressed(*self.session.pending.keys().next().unwrap()),
            "ask-turn" => guard::refuse_turn(&self.session).map(|_| Event::TurnRefused).ok_or("it is allowed")?,
            "compact" => Event::Compacted(Compaction { id }),
            "carried" => Event::Image(Box::new(ImageEvent::Carried(rest.parse().unwrap()))),
            "offer" | "no-room" => {
                let offer = ImageEvent::Offered(Offer { base64_bytes: 1_000, longest_side: 100, key: None });
                let verdict = self.record(Event::Image(Box::new(offer)));
                return expect((verdict == Verdict::Accepted) == (verb == "offer"), verdict);
            }
            "hold" => Event::Held(operator),
            "release" => Event::Released(operator),
            "resume" => Event::Resumed,
            "wait" => {
                self.now = self.now + Duration::from_secs(rest.parse().unwrap());
                engine::run_guards(&mut self.session, self.now, Mode::Enforce);
                return Ok(());
            }
            _ => return self.check(verb, rest),
        };
        self.record(event);
        Ok(())
    }

    fn check(&self, verb: &str, wanted: &str) -> Checked {
        let outside = Outside { is_live: true, now: self.now, ..Outside::default() };
        let summary = Summary::new("job".parse().unwrap(), &self.session, &outside);
        let seen = match (verb, &summary.killed_by) {
            ("status", _) => summary.status().to_owned(),
            ("says", _) => {
                let message = summary.findings.first().map(|finding| &finding.detection.message);
                return expect(message.is_some_and(|message| message.contains(wanted)), message);
            }
            ("killed", Some(Actor::Guard(kind))) => kind.as_str().to_owned(),
            ("killed", _) => String::new(),
            ("incidents" | "critical", _) => {
                let least = if verb == "critical" { Severity::Critical } else { Severity::Warning };
                let filed = self.session.detections.iter().filter(|(_, fault)| fault.severity >= least);
                filed.map(|(_, fault)| fault.kind.as_str()).collect::<Vec<_>>().join(" ")
            }
            _ => return Err("there is no such step".to_owned()),
        };
        expect(seen == wanted || seen.is_empty() && wanted == "none", seen)
    }

    fn call(&mut self, id: EntryId, verb: &str, rest: &str) -> Checked {
        let (request, text) = rest.split_once(" -> ").unwrap_or((rest, ""));
        let (name, arguments) = request.split_once(' ').unwrap_or((request, "{}"));
        let (server, name) = name.split_once('/').unwrap();
        let line = match name.contains('/') {
            true => format!(r#"{{"jsonrpc":"2.0","id":7,"method":"{name}","params":{arguments}}}"#),
            false => format!(
                r#"{{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{{"name":"{name}","arguments":{arguments}}}}}"#
            ),
        };
        let Some(Message::Request(request)) = Message::parse(Json::unchecked(line.as_bytes())) else {
            return Err("the arguments are not JSON".to_owned());
        };
        let ask = Ask::of(&request);
        let (arguments, signature) = mask::arguments(ask.arguments, &self.session.policy().ignored_arguments);
        let call = Call {
            id,
            server: server.into(),
            name: name.into(),
            role: ask.role,
            arguments,
            signature,
            builtin: server == Call::BUILTIN_SERVER,
            ..Call::default()
        };
        let reply = reply(&call, ask.arguments, verb, text);
        match (verb, self.record(Event::Call(call))) {
            ("refused", Verdict::Refused(refusal)) => {
                let answer = ReturnAddress::of(&request, &ask).refusal(&refusal.sentence);
                let answer: Value = serde_json::from_slice(&answer).unwrap();
                let plain = json!({"content": [{"type": "text", "text": refusal.sentence}], "isError": true});
                let is_plain = answer["id"] == 7 && (answer["result"] == plain || !ask.role.is_tool());
                expect(is_plain && refusal.sentence.contains(text), answer)
            }
            ("open", Verdict::Accepted | Verdict::Waits(_)) => Ok(()),
            ("send", Verdict::Accepted) => {
                self.unanswered.push(reply);
                Ok(())
            }
            (_, Verdict::Accepted) if verb != "refused" => {
                self.record(Event::Reply(reply));
                Ok(())
            }
            (_, verdict) => expect(false, verdict),
        }
    }
}

fn reply(call: &Call, arguments: Json<'_>, verb: &str, text: &str) -> Reply {
    let body = json!({"content": [{"type": "text", "text": text}]}).to_string();
    let read = match verb {
        "fail" | "send" => reply::of_error(call, arguments.bytes(), None, text),
        "input" => Reply::without_result(call.id, Outcome::Ok, 0),
        _ => reply::of_result(call, Json::unchecked(body.as_bytes())),
    };
    let image = Images { count: 1, media_type: "image/png".into(), bytes: 88_000, ..Images::default() };
    let size = text.strip_suffix(" KB").and_then(|size| size.parse().ok()).map_or(0, |size: u64| size * 1_000);
    Reply { size, images: (verb == "image").then_some(image), ..read }
}

fn turn(id: EntryId, dollars: &str) -> Event {
    Event::Turn(Turn {
        id,
        response: None,
        model: "opus".into(),
        tokens: Tokens::default(),
        cost: Usd::from_dollars(dollars.parse().unwrap_or(0.0)).unwrap(),
        source: Source::Meter,
        pricing: Pricing::Bundled,
        partial: false,
        latency_ms: None,
    })
}

fn model_error(id: EntryId, verb: &str, rest: &str) -> Event {
    let (status, words) = rest.split_once(' ').unwrap();
    let status = status.parse().ok();
    Event::ModelError(ModelError {
        id,
        model: "opus".into(),
        status,
        class: classify(status, words),
        fingerprint: mask::error_fingerprint(words),
        source: Source::Meter,
        latency_ms: None,
        retry: verb == "retry",
        gave_up: verb == "give-up",
        account: Default::default(),
    })
}

fn play(path: &Path) -> Checked {
    let text = fs::read_to_string(path).unwrap();
    let keys = text.lines().filter_map(|line| line.strip_prefix("set ")).collect::<Vec<_>>().join("\n");
    let policy = Config::parse(&format!("[profiles.test]\n{keys}"), path).unwrap().policy("test").unwrap();
    let mut player = Player { now: Time(1_780_000_000_000), ..Player::default() };
    player.record(Event::Opened(Box::new(Opening { policy, ..Opening::default() })));
    for line in text.lines().filter(|line| !(line.is_empty() || line.starts_with('#') || line.starts_with("set "))) {
        let repeated = line.split_once("x ").and_then(|(rounds, steps)| Some((rounds.parse().ok()?, steps)));
        let (rounds, steps) = repeated.unwrap_or((1, line));
        for (round, step) in (1..=rounds).flat_map(|round| steps.split(" | ").map(move |step| (round, step))) {
            let step = step
                .replace("{n}", &round.to_string())
                .replace("{uuid}", &format!("{:08x}-7c1d-4e2a-9b3f-0a1b2c3d4e5f", player.entries))
                .replace("{time}", &player.now.rfc3339());
            player.step(&step).map_err(|found| format!("{}: `{step}` in round {round}: {found}", path.display()))?;
        }
    }
    Ok(())
}

#[test]
fn every_scenario_plays_as_written() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/guards");
    let results: Vec<Checked> = fs::read_dir(folder).unwrap().map(|entry| play(&entry.unwrap().path())).collect();
    assert!(!results.is_empty());
    let failures: Vec<String> = results.into_iter().filter_map(Result::err).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
