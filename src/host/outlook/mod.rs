//! What a host's command line and settings say of whether `run` can see its cost and stop it.

mod lookup;

#[derive(Default)]
pub struct Outlook {
    /// What hands the work to something that `run` can neither watch nor stop, in words.
    pub hands_over: Option<String>,
    /// Why it writes no transcript where mcpops looks for one.
    pub lacks_transcript: Option<String>,
    /// Whether it does one task, with nobody to ask, and then exits.
    pub is_one_task: bool,
    pub route: Route,
}

/// How a host comes to send its model requests through the meter.
#[derive(Default)]
pub enum Route {
    /// It takes its address from the variables that the meter sets.
    #[default]
    Variables,
    Redirect(Redirect),
    /// There is no safe way, for this reason.
    Closed(&'static str),
}

/// Options that point a host at the meter, in place of an address in its own settings.
pub struct Redirect {
    /// The variable from which other clients of its API take their address.
    pub variable: &'static str,
    /// Where the host would have sent its requests.
    pub upstream: String,
    /// The index in the command at which the options go.
    pub slot: usize,
    pub options: Options,
}

/// Makes a host's options from the meter's address for its upstream.
type Options = Box<dyn Fn(&str) -> Vec<String>>;
