//! Who is told of reports, and how each notice has fared.

use askama::Template;
use axum::{http::Method, response::Response};
use daybook_engine::notices::{Delivery, DeliveryState, SigningSecret, SubscriptionView};
use daybook_model::Channel;
use futures_util::future::try_join;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Route,
    access::SecretPage,
    get, post,
    visit::{Form, Visit, given},
    words,
};
use crate::{List, extract::Path, problem::Result};

const PAGE: &[&str] = &["subscriptions"];

pub(super) fn routes() -> Vec<Route> {
    vec![
        get("/subscriptions", list),
        post("/subscriptions", subscribe),
        post("/subscriptions/{subscription}/test", test),
        post("/subscriptions/{subscription}/secret", secret),
        post("/subscriptions/{subscription}/remove", remove),
        post("/deliveries/{delivery}/resend", resend),
    ]
}

#[derive(Template)]
#[template(path = "subscriptions.html")]
struct SubscriptionsPage<'a> {
    visit: &'a Visit,
    subscriptions: Vec<SubscriptionView>,
    deliveries: List<Delivery>,
}

fn news(subscription: &SubscriptionView) -> String {
    let names: Vec<Value> = subscription.on.iter().map(|news| json!(news)).collect();
    names.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", ")
}

fn tone(delivery: &Delivery) -> &'static str {
    match delivery.state {
        DeliveryState::Pending => "busy",
        DeliveryState::Delivered => "good",
        DeliveryState::Failed => "bad",
        DeliveryState::Cancelled => "quiet",
    }
}

async fn list(visit: Visit) -> Result<Response> {
    let (subscriptions, deliveries) = try_join(visit.list(PAGE, &[]), visit.page_of(&["deliveries"])).await?;
    visit.page("Subscriptions", &SubscriptionsPage { visit: &visit, subscriptions, deliveries })
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SubscriptionForm {
    name: String,
    channel: String,
    to: String,
    on: Vec<String>,
    report: Vec<String>,
    code: String,
}

/// Asks for the code that was mailed, and carries the rest of the form along.
#[derive(Template)]
#[template(path = "email_code.html")]
struct CodePage<'a> {
    visit: &'a Visit,
    form: &'a SubscriptionForm,
}

async fn subscribe(visit: Visit, Form(form): Form<SubscriptionForm>) -> Result<Response> {
    let (name, to, code) = (form.name.trim(), form.to.trim(), given(&form.code));
    if form.channel == "email" && code.is_none() && !visit.is_operator() {
        visit.change(Method::POST, &["email-codes"], json!({ "email": to })).await?;
        return visit.page("Confirm the address", &CodePage { visit: &visit, form: &form });
    }
    let request =
        json!({ "channel": form.channel, "to": to, "on": form.on, "reports": form.report, "code": code });
    visit.change(Method::PUT, &["subscriptions", name], request).await?;
    Ok(visit.done(PAGE, "saved"))
}

async fn test(visit: Visit, Path(name): Path<String>) -> Result<Response> {
    visit.change(Method::POST, &["subscriptions", &name, "test"], json!({})).await?;
    Ok(visit.done(PAGE, "queued"))
}

async fn secret(visit: Visit, Path(name): Path<String>) -> Result<Response> {
    let signing: SigningSecret = visit.get(&["subscriptions", &name, "secret"], &[]).await?;
    let (heading, advice) =
        ("Signing secret", "The receiver checks each notice's signature with it. Keep it private.");
    visit.page(heading, &SecretPage { heading, advice, secret: &signing.secret, back: visit.link(PAGE, &[]) })
}

async fn remove(visit: Visit, Path(name): Path<String>) -> Result<Response> {
    visit.change(Method::DELETE, &["subscriptions", &name], json!({})).await?;
    Ok(visit.done(PAGE, "removed"))
}

async fn resend(visit: Visit, Path(id): Path<String>) -> Result<Response> {
    visit.change(Method::POST, &["deliveries", &id, "resend"], json!({})).await?;
    Ok(visit.done(PAGE, "queued"))
}
