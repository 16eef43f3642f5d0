//! The OpenAPI document: each handler's own description, and what the gate adds to all of them.

use serde_json::json;
use utoipa::{
    OpenApi as _,
    openapi::{
        Content, ObjectBuilder, OpenApi, PathItem, Ref, ResponseBuilder, Type,
        extensions::ExtensionsBuilder,
        path::{Operation, Parameter, ParameterBuilder, ParameterIn},
        security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme},
    },
};

use crate::{
    IDEMPOTENCY_HEADER, Problem, TENANT_HEADER, api, gate::IDEMPOTENCY_KEY_BYTES_MAX, problem, route::Policy,
};

const SCHEME: &str = "key";

const PROBLEMS: [(&str, &str); 9] = [
    ("400", "The request cannot be read, or names no tenant."),
    ("401", "The key is missing, unknown or revoked."),
    ("403", "The key may not do this, or its tenant is disabled."),
    ("404", "There is no such thing, or it is another tenant's."),
    ("409", "The present state does not allow it."),
    ("413", "The body is too large."),
    ("422", "A value is wrong, or past a limit."),
    ("429", "The tenant has made too many requests. Wait for `Retry-After` seconds."),
    ("503", "Storage is busy or failing. Try again with the same `Idempotency-Key`."),
];

#[derive(utoipa::OpenApi)]
#[openapi(
    info(
        title = "Daybook",
        description = "Official reports and live statistics for every tenant. Amounts are decimal strings."
    ),
    paths(crate::health),
    components(schemas(Problem))
)]
struct Frame;

pub fn openapi() -> OpenApi {
    let mut document = Frame::openapi();
    for route in api::routes() {
        let mut described = (route.describe)();
        described.paths.paths.values_mut().for_each(|item| describe_gate(item, route.policy));
        document.merge(described);
    }
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme(SCHEME, bearer);
    document
}

fn describe_gate(item: &mut PathItem, policy: Policy) {
    for write in [&mut item.post, &mut item.put, &mut item.patch, &mut item.delete].into_iter().flatten() {
        let pattern = format!(r"^[ -+\--~]{{1,{IDEMPOTENCY_KEY_BYTES_MAX}}}$");
        let meaning = "Makes a repeat of this request do nothing, and get the first one's answer.";
        write
            .parameters
            .get_or_insert_default()
            .push(header(IDEMPOTENCY_HEADER, meaning, Some(pattern)).into());
        describe_access(write, policy);
    }
    if let Some(read) = &mut item.get {
        describe_access(read, policy);
    }
}

fn describe_access(operation: &mut Operation, policy: Policy) {
    let meaning = "The name of the tenant that an operator's key acts on. It never widens another key.";
    operation.parameters.get_or_insert_default().push(header(TENANT_HEADER, meaning, None).into());
    operation.security = Some(vec![SecurityRequirement::new(SCHEME, Vec::<String>::new())]);
    operation.extensions =
        Some(ExtensionsBuilder::new().add("x-roles", json!(policy.permission.roles())).build());
    for (status, meaning) in PROBLEMS {
        let content = Content::new(Some(Ref::from_schema_name("Problem")));
        let response = ResponseBuilder::new().description(meaning).content(problem::CONTENT_TYPE, content);
        operation.responses.responses.entry(status.to_owned()).or_insert(response.into());
    }
}

fn header(name: &str, meaning: &str, pattern: Option<String>) -> Parameter {
    let schema = ObjectBuilder::new().schema_type(Type::String).pattern(pattern);
    let parameter = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Header);
    parameter
        .required(utoipa::openapi::Required::False)
        .description(Some(meaning))
        .schema(Some(schema))
        .build()
}
