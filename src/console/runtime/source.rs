//! What the console shows and acts on: this machine, or a fleet.

use std::sync::Arc;

use crate::action::{Act, Operator};
use crate::domain::view::snapshot::{Snapshot, ViewRequest};
use crate::domain::view::writes::Radius;
use crate::fleet::{Fleet, Following};
use crate::history::{Audience, Live, radius};
use crate::store::Context;

#[derive(Clone)]
pub enum Source {
    Local { context: Context, is_read_only: bool },
    Fleet(Arc<Fleet>),
}

/// Tells a feed what the viewer looks at. The feed stops when this is dropped.
pub type Steering = Box<dyn Fn(ViewRequest)>;

impl Source {
    pub fn open(context: Context, is_fleet: bool, is_read_only: bool) -> anyhow::Result<Source> {
        Ok(match is_fleet {
            true => Source::Fleet(Fleet::connect(&context, Following::Everything, is_read_only)?.into()),
            false => Source::Local { context, is_read_only },
        })
    }

    pub fn follow(&self, on_snapshot: impl Fn(Snapshot) + Send + 'static) -> Steering {
        match self {
            Source::Local { context, is_read_only } => {
                let live = Live::start(
                    context,
                    if *is_read_only { Audience::Viewer } else { Audience::Operator },
                    on_snapshot,
                );
                Box::new(move |view_request| live.want(view_request))
            }
            Source::Fleet(fleet) => {
                let live = fleet.follow(on_snapshot);
                Box::new(move |view_request| _ = live.send(view_request))
            }
        }
    }

    pub fn operator(&self) -> Arc<dyn Act> {
        match self {
            Source::Local { context, is_read_only } => Arc::new(Operator::new(context.clone(), *is_read_only)),
            Source::Fleet(fleet) => fleet.clone(),
        }
    }

    pub fn writes(&self, subject: &str) -> anyhow::Result<Radius> {
        match self {
            Source::Local { context, .. } => radius::of(&context.reload().unwrap_or_else(|_| context.clone()), subject),
            Source::Fleet(fleet) => fleet.writes(subject),
        }
    }
}
