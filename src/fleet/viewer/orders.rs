//! The fleet's standing orders: those that the machines publish, and those that are stored for machines to come.

use std::collections::BTreeMap;

use super::{Fleet, Shared};
use crate::action::is_named_by;
use crate::domain::view::order::Order;
use crate::fleet::stored::Entry;

impl Fleet {
    pub fn orders(&self) -> Vec<Order> {
        let mut orders = self.shared.mirror.lock().orders();
        self.shared.add_unpublished(&mut orders, &self.runtime.block_on(self.shared.stored_orders()));
        orders
    }
}

impl Shared {
    /// The latest stored entry of each order and silence, by its key. Only new entries are fetched.
    pub(super) async fn last_stored(&self) -> anyhow::Result<BTreeMap<String, Entry>> {
        let mut stored = self.stored.lock().await;
        stored.refresh(&self.link).await?;
        let by_key = stored.by_key(&self.context.config).into_iter();
        Ok(by_key.filter_map(|(key, mut entries)| Some((key, entries.pop()?))).collect())
    }

    /// The stored orders that are in force. There are none if they cannot be read, as by a login that may not.
    pub(super) async fn stored_orders(&self) -> Vec<Order> {
        let last =
            self.last_stored().await.inspect_err(|error| tracing::warn!("cannot read the stored orders: {error:#}"));
        last.unwrap_or_default().values().filter_map(Entry::order).collect()
    }

    /// Adds to the published orders each stored one that no machine has.
    pub(super) fn add_unpublished(&self, orders: &mut Vec<Order>, stored: &[Order]) {
        for order in stored {
            if !orders.iter().any(|it| it.stop == order.stop && is_named_by(&self.context, it, &order.selector)) {
                orders.push(order.clone());
            }
        }
    }
}
