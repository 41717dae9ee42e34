//! Registers an agent's activities under names that are known only at run time.
//!
//! The SDK takes an activity's name from `ExecutableActivity::definition()`, which has no
//! arguments, and it has no catch-all activity. It makes that call while it registers the
//! activity, so a thread-local can hand each name over.

use std::{cell::RefCell, sync::Arc};

use temporalio_common::{ActivityDefinition, data_converters::RawValue};
use temporalio_sdk::activities::{
    ActivityContext, ActivityDefinitions, ActivityError, ActivityImplementer, ExecutableActivity,
};

use super::AgentActivities;
use crate::BoxFuture;

thread_local! {
    static NAME_TO_REGISTER: RefCell<String> = const { RefCell::new(String::new()) };
}

impl<D: Send + Sync + 'static> ActivityImplementer for AgentActivities<D> {
    fn register_all(self: Arc<Self>, definitions: &mut ActivityDefinitions) {
        for name in self.activity_names() {
            NAME_TO_REGISTER.set(name);
            definitions.register_activity::<NamedActivity<D>>(self.clone());
        }
    }
}

struct NamedActivity<D> {
    name: String,
    deps: std::marker::PhantomData<D>,
}

impl<D> ActivityDefinition for NamedActivity<D> {
    type Input = RawValue;
    type Output = RawValue;

    fn name(&self) -> &str {
        &self.name
    }
}

impl<D: Send + Sync + 'static> ExecutableActivity for NamedActivity<D> {
    type Implementer = AgentActivities<D>;
    const REQUIRES_INSTANCE: bool = true;

    fn definition() -> Self {
        Self { name: NAME_TO_REGISTER.take(), deps: std::marker::PhantomData }
    }

    fn execute(
        activities: Option<Arc<AgentActivities<D>>>,
        context: ActivityContext,
        input: RawValue,
    ) -> BoxFuture<'static, Result<RawValue, ActivityError>> {
        let activities = activities.expect("the SDK passes the instance that was registered");
        Box::pin(async move { activities.execute(&context, input).await })
    }
}
