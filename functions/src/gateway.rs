//! The router's answers, as API Gateway can carry them.

use std::pin::Pin;

use axum::{
    Router,
    body::{HttpBody, to_bytes},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use daybook_web::Problem;
use lambda_http::{Body, Request, tower::ServiceExt};

use crate::{Deadline, Error};

/// What still fits in Lambda's 6 MB once it is encoded as base64.
const ANSWER_BYTES_MAX: u64 = 4_600_000;

/// Always sent as bytes. As text, `lambda_http` would drop a CSV file's byte order mark, and so
/// break its checksum.
pub struct Reply(Response<Body>);

impl lambda_http::IntoResponse for Reply {
    fn into_response(self) -> Pin<Box<dyn Future<Output = Response<Body>> + Send>> {
        Box::pin(std::future::ready(self.0))
    }
}

pub async fn answer(router: Router, request: Request, deadline: Deadline) -> Result<Reply, Error> {
    let response = match tokio::time::timeout(deadline.patience, router.oneshot(request)).await {
        // The gateway itself would give a bare 500.
        Ok(Ok(response)) if response.body().size_hint().lower() > ANSWER_BYTES_MAX => {
            let detail =
                "an answer may have at most 4.6 MB on AWS; ask for fewer rows, or download the report";
            Problem::new(StatusCode::UNPROCESSABLE_ENTITY, detail).into_response()
        }
        Ok(Ok(response)) => response,
        // The gateway itself would give a bare 503.
        Err(_elapsed) => {
            tracing::error!("a request ran out of time");
            let detail = "the request outlasted API Gateway's limit of 30 seconds, and may have taken effect";
            Problem::new(StatusCode::GATEWAY_TIMEOUT, detail).into_response()
        }
    };
    let (parts, body) = response.into_parts();
    let bytes = to_bytes(body, ANSWER_BYTES_MAX as usize).await?;
    Ok(Reply(Response::from_parts(
        parts,
        if bytes.is_empty() { Body::Empty } else { Body::Binary(bytes.into()) },
    )))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use axum::routing::{MethodRouter, get};
    use jiff::Timestamp;

    use super::*;

    async fn ask(handler: MethodRouter) -> Response<Body> {
        let deadline = Deadline { for_steps: Timestamp::MAX, patience: Duration::from_millis(1) };
        let reply = answer(Router::new().route("/", handler), Request::default(), deadline).await.unwrap();
        lambda_http::IntoResponse::into_response(reply).await
    }

    #[tokio::test]
    async fn text_keeps_its_byte_order_mark() {
        assert_eq!(ask(get(async || "\u{feff}a,b")).await.body().as_ref(), b"\xef\xbb\xbfa,b");
    }

    #[tokio::test]
    async fn an_answer_that_lambda_could_not_carry_is_refused_by_name() {
        let of_size = |bytes| ask(get(move || std::future::ready("x".repeat(bytes as usize))));
        assert_eq!(of_size(ANSWER_BYTES_MAX).await.status(), StatusCode::OK);
        let refused = of_size(ANSWER_BYTES_MAX + 1).await;
        assert_eq!(refused.status(), StatusCode::UNPROCESSABLE_ENTITY);
        assert!(String::from_utf8_lossy(refused.body()).contains("at most 4.6 MB"));
    }

    #[tokio::test]
    async fn an_answer_that_is_too_slow_is_explained() {
        assert_eq!(ask(get(std::future::pending::<()>)).await.status(), StatusCode::GATEWAY_TIMEOUT);
    }
}
