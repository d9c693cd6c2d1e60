//! `mcpops run`.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context as _, bail, ensure};
use clap::CommandFactory;
use clap::parser::ValueSource;

use super::contain::{dollars, minutes, whole_number};
use super::preflight::count_down;
use super::{Cli, Globals, naming, output};
use crate::action::preflight::{self, Status};
use crate::backend::Backend;
use crate::domain::event::NotStarted;
use crate::domain::event::policy::{Policy, Response};
use crate::domain::id::{SessionId, TenantId};
use crate::domain::money::Usd;
use crate::domain::time::Minutes;
use crate::history::jobs::live_run;
use crate::process::{self, Terminal};
use crate::recorder;
use crate::store::jobs;
use crate::store::{Context, OpenError, audit};
use crate::supervise::{self, Job, refusal};

/// The options that a rerun takes from elsewhere, and those that apply to one start only.
const NOT_REPEATED: [&str; 7] = ["session", "tenant", "profile", "done-when", "resume", "skip-preflight", "reason"];

#[derive(Debug, clap::Args)]
#[command(override_usage = "mcpops run [OPTIONS] -- AGENT...")]
#[command(
    after_help = "Example:\n  mcpops run --session nightly --max-cost 2 -- \\\n    claude -p \"Refresh the catalogue\""
)]
pub struct Args {
    /// Name the session. Runs with the same name make up a job, and only one of them can run at a time [default: an id
    /// made from the agent's command]
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    /// The tenant (customer) that the agent works for
    #[arg(long, value_name = "ID")]
    tenant: Option<TenantId>,
    /// The set of limits and guard settings to use [default: unattended, or interactive on a terminal]
    #[arg(long)]
    profile: Option<String>,
    /// Refuse MCP tool calls after this many [default: from the profile]
    #[arg(long, value_name = "N", value_parser = whole_number)]
    max_iterations: Option<u64>,
    /// Kill the agent once it has spent this many dollars [default: from the profile]
    #[arg(long, value_name = "USD", allow_negative_numbers = true, value_parser = dollars)]
    max_cost: Option<Usd>,
    /// For a program that runs many named jobs: kill it once it and its jobs together have spent this many dollars
    #[arg(long, value_name = "USD", allow_negative_numbers = true, value_parser = dollars)]
    max_total_cost: Option<Usd>,
    /// Kill the agent when it asks for more model responses than this [default: from the profile]
    #[arg(long, value_name = "N", value_parser = whole_number)]
    max_turns: Option<u64>,
    /// Kill the agent after this many minutes, such as 30 or 0.5 [default: from the profile]
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = minutes)]
    max_minutes: Option<Minutes>,
    /// Alert when the agent spends more than this many dollars in one minute [default: from the profile]
    #[arg(long, value_name = "USD", allow_negative_numbers = true, value_parser = dollars)]
    burn_rate: Option<Usd>,
    /// Whether to send the agent's model requests through a local relay that counts cost and errors. `auto` does so
    /// unless the agent's own conversation log will give both
    #[arg(long, value_enum, default_value_t = Meter::Auto)]
    meter: Meter,
    /// Do not add the hooks that guard the built-in tools of Claude Code or Codex. Hooks from `mcpops install` still
    /// run
    #[arg(long)]
    no_hooks: bool,
    /// If the model API keeps rejecting the conversation, retry once without the tools that return images
    #[arg(long)]
    auto_recover: bool,
    /// Tell the agent what this ended session did and where it stopped, so that the agent can go on from there
    #[arg(long, value_name = "SESSION")]
    resume: Option<SessionId>,
    /// End the run as a success once this shell command exits with 0. It is tried every `checkpoint_calls` calls (10 by
    /// default), and when the agent exits
    #[arg(long, value_name = "CMD")]
    done_when: Option<String>,
    /// Start without checking the servers in the profile's `preflight` list. This goes in the audit log
    #[arg(long)]
    skip_preflight: bool,
    /// Why you pass --skip-preflight, for the audit log
    #[arg(long, value_name = "TEXT", requires = "skip_preflight")]
    reason: Option<String>,
    /// How `recover` starts a retry whose first supervisor has gone
    #[arg(long, hide = true)]
    retry_of: Option<SessionId>,
    /// The agent's command and its arguments
    #[arg(value_name = "AGENT", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Meter {
    Auto,
    On,
    Off,
}

pub fn run(args: Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    process::leave_inherited_children().context("cannot start the supervisor's process")?;
    if let Some(original) = &args.retry_of {
        let context = globals.context()?;
        let job = Job::retry_of(&context, original, args.command, args.done_when)?;
        return Ok(output::exit_code(supervise::run(&context, job, &output::note)?));
    }
    let context = globals.context().inspect_err(|_| {
        if args.session.is_some() {
            record_bad_setup(&args, &Context::load_or_last_good(&globals.locations()).0);
        }
    })?;
    let job = new_job(&args, &context).inspect_err(|_| record_bad_setup(&args, &context))?;
    if let Some(previous) = &job.name {
        recorder::report_if_lost(&context, previous);
        jobs::damage(&context.state, Some(previous)).iter().for_each(|(_, it)| output::note(it));
    }
    if let Some(status) = refusal::in_restart_loop(&context, &job, &output::note) {
        return Ok(output::exit_code(status));
    }
    let refuse = |why| refusal::record(&context, &job, why, None, &output::note);
    if let Some((earlier, _)) = job.name.as_ref().and_then(|name| live_run(&context.state, name)) {
        refuse(NotStarted::StillRunning);
        bail!(OpenError::Live(earlier.id));
    }
    check_servers(&context, &job, args.skip_preflight, args.reason.as_deref())
        .inspect_err(|_| refuse(NotStarted::Preflight))?;
    Ok(output::exit_code(supervise::run(&context, job, &output::note)?))
}

/// Records a named run that a mistake in the config or the options keeps from starting. Nobody may be reading stderr.
fn record_bad_setup(args: &Args, context: &Context) {
    if args.session.is_some() {
        let policy = policy(args, context).or_else(|_| context.config.policy(default_profile()));
        let job = job_as_given(args, context, policy.unwrap_or_default());
        refusal::record(context, &job, NotStarted::Setup, None, &|_| {});
    }
}

/// Runs the pre-flight, or audits that it was skipped. An error means that the agent must not start.
fn check_servers(context: &Context, job: &Job, is_skipped: bool, reason: Option<&str>) -> anyhow::Result<()> {
    let listed = &job.policy.preflight;
    if is_skipped {
        let intent = audit::Entry::intent("skip-preflight", job.id.as_str(), reason, "start without the pre-flight");
        let servers = if listed.is_empty() { "its profile lists no server".to_owned() } else { listed.join(", ") };
        let audited = intent
            .append(&context.state)
            .and_then(|()| intent.outcome(true, &format!("not checked: {servers}")).append(&context.state));
        return audited.context("cannot skip the pre-flight without an audit record, so nothing was started");
    }
    listed.iter().try_for_each(|name| preflight::chosen(context, Some(name)).map(drop))?;
    let reports = preflight::check(context, listed);
    let checks = || reports.iter().flat_map(|report| report.checks.iter().map(move |check| (&report.server, check)));
    for (server, check) in checks().filter(|(_, check)| check.status >= Status::Warning) {
        let category = check.category.map_or(check.name, |kind| kind.as_str());
        output::note(format_args!("pre-flight of {server}, {category}: {}", check.message));
        if let Some(advice) = &check.advice {
            output::note(advice);
        }
    }
    ensure!(
        !checks().any(|(_, check)| check.stops(&job.policy)),
        "the pre-flight failed, so nothing was started; --skip-preflight goes past it, and is audited"
    );
    count_down(&reports);
    Ok(())
}

fn new_job(args: &Args, context: &Context) -> anyhow::Result<Job> {
    supervise::ensure_in_reach(&args.command)?;
    let job = job_as_given(args, context, policy(args, context)?);
    match &args.resume {
        Some(earlier) => job.resuming(context, &naming::unconfirmed(&Backend::local(context.clone(), true), earlier)?),
        None => Ok(job),
    }
}

fn job_as_given(args: &Args, context: &Context, policy: Policy) -> Job {
    Job {
        options: Some(options_to_repeat(args)),
        policy,
        name: args.session.clone(),
        id: args.session.clone().unwrap_or_else(|| fresh_id(context, &args.command[0])),
        tenant: args.tenant.clone(),
        metered: args.meter == Meter::On || args.meter == Meter::Auto && !supervise::has_full_transcript(&args.command),
        hooks: !args.no_hooks,
        command: args.command.clone(),
        recovery: None,
        brief: None,
        done_when: args.done_when.clone(),
        auto_recover: args.auto_recover,
        task: None,
    }
}

/// The options that a rerun repeats: the profile, and all that were given but for `NOT_REPEATED`. They are read from the
/// command line, so that a rerun cannot lose a limit that has a new option.
fn options_to_repeat(args: &Args) -> Vec<String> {
    let mut options = vec![format!("--profile={}", args.profile.as_deref().unwrap_or(default_profile()))];
    let matches = Cli::command().try_get_matches().ok();
    let Some(given) = matches.as_ref().and_then(|matches| matches.subcommand_matches("run")) else { return options };
    for option in <Args as clap::Args>::augment_args(clap::Command::new("run")).get_arguments() {
        let id = option.get_id().as_str();
        let Some(long) = option.get_long().filter(|long| !NOT_REPEATED.contains(long)) else { continue };
        if given.value_source(id) != Some(ValueSource::CommandLine) {
            continue;
        }
        if option.get_action().takes_values() {
            options
                .extend(given.get_raw(id).into_iter().flatten().map(|value| format!("--{long}={}", value.display())));
        } else {
            options.push(format!("--{long}"));
        }
    }
    options
}

fn default_profile() -> &'static str {
    if Terminal::save().is_some() { "interactive" } else { "unattended" }
}

fn policy(args: &Args, context: &Context) -> anyhow::Result<Policy> {
    let mut policy = context.config.policy(args.profile.as_deref().unwrap_or(default_profile()))?;
    policy.max_iterations = args.max_iterations.or(policy.max_iterations);
    policy.override_ceiling(args.max_cost);
    policy.max_total_cost = args.max_total_cost;
    policy.max_turns = args.max_turns.or(policy.max_turns);
    policy.max_minutes = args.max_minutes.or(policy.max_minutes);
    policy.burn_rate = args.burn_rate.or(policy.burn_rate);
    if args.burn_rate.is_some() {
        policy.on_burn_rate = policy.on_burn_rate.max(Response::Alert);
    }
    Ok(policy)
}

fn fresh_id(context: &Context, program: &OsString) -> SessionId {
    let program = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
    let id = SessionId::derived(&program, &format!("-{}", std::process::id()));
    if context.state.session(&id).exists() { context.state.take_unused_id(id.as_str(), "-") } else { id }
}
