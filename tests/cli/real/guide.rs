//! The whole guide, with its page on the fleet, which needs `nats-server`.

super::real_tests! {
    every_page_works_as_typed: crate::guide::follow(&super::sandbox(), 6);
}
