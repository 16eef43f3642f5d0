//! The router's answers, as API Gateway can carry them.

use std::pin::Pin;

use axum::{
    Router,
    body::to_bytes,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use daybook_web::Problem;
use lambda_http::{Body, Request, tower::ServiceExt};

use crate::Deadline;

/// Lambda's 6 MiB, less base64 and the headers.
const REPLY_BYTES_MAX: usize = 4_600_000;

/// Always sent as bytes. As text, `lambda_http` would drop a CSV file's byte order mark, and so
/// break its checksum.
pub struct Reply(Response<Body>);

impl lambda_http::IntoResponse for Reply {
    fn into_response(self) -> Pin<Box<dyn Future<Output = Response<Body>> + Send>> {
        Box::pin(std::future::ready(self.0))
    }
}

/// Where the gateway would give a bare 500 or 503, this says what to do.
pub async fn answer(router: Router, request: Request, deadline: Deadline) -> Reply {
    let problem = match tokio::time::timeout(deadline.patience, router.oneshot(request)).await {
        Ok(Ok(response)) => match collect(response).await {
            Some(reply) => return reply,
            None => Problem::new(
                StatusCode::UNPROCESSABLE_ENTITY,
                format!(
                    "the answer is over Lambda's limit of {REPLY_BYTES_MAX} bytes; ask for fewer rows, or download it"
                ),
            ),
        },
        Err(_elapsed) => Problem::new(
            StatusCode::GATEWAY_TIMEOUT,
            "the request outlasted API Gateway's 30 seconds, and may have taken effect; ask for less at once",
        ),
    };
    tracing::warn!(detail = problem.detail, "a request met a limit of AWS");
    collect(problem.into_response()).await.unwrap_or_else(|| unreachable!("a problem is small and in memory"))
}

async fn collect(response: Response) -> Option<Reply> {
    let (parts, body) = response.into_parts();
    let bytes = to_bytes(body, REPLY_BYTES_MAX).await.ok()?;
    Some(Reply(Response::from_parts(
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
        let reply = answer(Router::new().route("/", handler), Request::default(), deadline).await;
        lambda_http::IntoResponse::into_response(reply).await
    }

    #[tokio::test]
    async fn text_keeps_its_byte_order_mark() {
        assert_eq!(ask(get(async || "\u{feff}a,b")).await.body().as_ref(), b"\xef\xbb\xbfa,b");
    }

    #[tokio::test]
    async fn an_answer_too_large_or_too_slow_is_explained() {
        assert_eq!(ask(get(async || vec![0; REPLY_BYTES_MAX])).await.status(), StatusCode::OK);
        assert_eq!(
            ask(get(async || vec![0; REPLY_BYTES_MAX + 1])).await.status(),
            StatusCode::UNPROCESSABLE_ENTITY
        );
        assert_eq!(ask(get(std::future::pending::<()>)).await.status(), StatusCode::GATEWAY_TIMEOUT);
    }
}
