//! A turn in the format of Gemini's Interactions API.

use serde_json::{Value, json};

use super::wire::{INPUT_TOKENS, OUTPUT_TOKENS, Spoken, halves, merged, words};

impl Spoken<'_> {
    fn interaction_head(&self) -> Value {
        json!({
            "id": format!("interaction_{}", self.number), "object": "interaction", "model": self.model,
            "status": self.stop_reason("completed", "requires_action"),
            "usage": {
                "total_input_tokens": INPUT_TOKENS, "total_cached_tokens": 0,
                "total_output_tokens": OUTPUT_TOKENS, "total_thought_tokens": 0,
                "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
            },
        })
    }

    /// Gemini begins each turn with a thought, whose signature it wants to see again.
    fn signature(&self) -> String {
        format!("sig{}", self.number)
    }

    /// Joined as text, since the arguments are JSON within JSON and must stay exact.
    pub(super) fn interaction(&self) -> String {
        let mut steps = vec![json!({"type": "thought", "signature": self.signature()}).to_string()];
        steps.extend(self.speech.text.iter().map(|text| {
            json!({"type": "model_output", "content": [{"type": "text", "text": text}]}).to_string()
        }));
        steps.extend(self.calls().map(|(id, name, arguments)| {
            let name = json!(name);
            format!(
                r#"{{"type":"function_call","id":"{id}","name":{name},"arguments":{arguments}}}"#
            )
        }));
        format!(r#"{{"steps":[{}],{}"#, steps.join(","), &self.interaction_head().to_string()[1..])
    }

    pub(super) fn interaction_events(&self) -> Vec<Value> {
        let signature = json!({"type": "thought_signature", "signature": self.signature()});
        let mut steps = vec![(json!({"type": "thought"}), vec![signature])];
        steps.extend(self.speech.text.iter().map(|text| {
            let deltas = words(text).map(|word| json!({"type": "text", "text": word}));
            (json!({"type": "model_output"}), deltas.collect())
        }));
        steps.extend(self.calls().map(|(id, name, arguments)| {
            let deltas =
                halves(arguments).map(|half| json!({"type": "arguments_delta", "arguments": half}));
            (
                json!({"type": "function_call", "id": id, "name": name, "arguments": {}}),
                deltas.into(),
            )
        }));
        let begun =
            merged(self.interaction_head(), json!({"status": "in_progress", "usage": null}));
        let mut events = vec![json!({"event_type": "interaction.created", "interaction": begun})];
        for (index, (step, deltas)) in steps.into_iter().enumerate() {
            events.push(json!({"event_type": "step.start", "index": index, "step": step}));
            for delta in deltas {
                events.push(json!({"event_type": "step.delta", "index": index, "delta": delta}));
            }
            events.push(json!({"event_type": "step.stop", "index": index}));
        }
        events.push(
            json!({"event_type": "interaction.completed", "interaction": self.interaction_head()}),
        );
        events
    }
}
