//! OpenTelemetry spans. A call's place in its trace travels as a W3C `traceparent`, which is empty while tracing is off.

use std::{collections::HashMap, sync::OnceLock, time::Duration};

use opentelemetry::{
    Context, KeyValue,
    propagation::TextMapPropagator,
    trace::{Span as _, SpanKind, Status, Tracer, TracerProvider},
};
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::{
    Resource,
    propagation::TraceContextPropagator,
    trace::{self, SdkTracer, SdkTracerProvider},
};

use crate::{Error, Result, https};

static TRACING: OnceLock<(SdkTracerProvider, SdkTracer)> = OnceLock::new();

/// Blocks briefly. `url` is an OTLP collector's HTTP address.
pub fn export_to(url: &str, service: String) -> Result<()> {
    https::install_provider();
    let url = format!("{}/v1/traces", url.trim_end_matches('/').trim_end_matches("/v1/traces"));
    let exporter = SpanExporter::builder()
        .with_http()
        .with_endpoint(url)
        .build()
        .map_err(|error| Error::invalid(format!("Cannot use otlp_url: {error}.")))?;
    let provider = SdkTracerProvider::builder()
        .with_batch_exporter(exporter)
        .with_resource(Resource::builder().with_service_name(service).build())
        .build();
    let tracer = provider.tracer("chancery");
    let _ = TRACING.set((provider, tracer));
    Ok(())
}

/// Blocks while the last spans are sent.
pub fn flush() {
    if let Some((provider, _)) = TRACING.get() {
        let _ = provider.shutdown_with_timeout(Duration::from_secs(2));
    }
}

/// Ends when it is dropped.
pub struct Span(Option<Box<trace::Span>>);

impl Span {
    /// Starts a span under `parent`, and makes `parent` stand for the new one.
    pub fn start(name: &str, parent: &mut String) -> Self {
        let Some((_, tracer)) = TRACING.get() else {
            parent.clear();
            return Self(None);
        };
        let context = TraceContextPropagator::new().extract_with_context(
            &Context::new(),
            &HashMap::from([("traceparent".to_owned(), std::mem::take(parent))]),
        );
        let span = tracer
            .span_builder(name.to_owned())
            .with_kind(SpanKind::Server)
            .start_with_context(tracer, &context);
        let own = span.span_context();
        *parent = format!("00-{}-{}-{:02x}", own.trace_id(), own.span_id(), own.trace_flags());
        Self(Some(Box::new(span)))
    }

    pub fn note(&mut self, name: &'static str, value: &impl ToString) {
        self.0
            .iter_mut()
            .for_each(|span| span.set_attribute(KeyValue::new(name, value.to_string())));
    }

    /// Only the reason, since a message may quote a client's data.
    pub fn fail(&mut self, error: &Error) {
        self.0
            .iter_mut()
            .for_each(|span| span.set_status(Status::error(error.reason().to_owned())));
    }
}
