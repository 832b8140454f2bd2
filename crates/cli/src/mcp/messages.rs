//! The library's tools and results in MCP's terms.

use rmcp::model::{CallToolResult, ContentBlock, ImageContent, ToolAnnotations};
use stockade::front_end::{Effect, TOOLS, Tool};
use stockade::{Image, ToolDefinition, ToolResult};

/// The TypeScript client closes the connection on a message over 10 MiB.
const MAX_RESULT_BYTES: usize = 9 << 20;

pub fn tools() -> Vec<rmcp::model::Tool> {
    let describe = |tool: &Tool| {
        let ToolDefinition { name, description, input_schema, .. } = tool.definition();
        let annotations = ToolAnnotations::with_title(tool.title)
            .read_only(tool.effect == Effect::Reads)
            .destructive(tool.effect != Effect::Reads)
            .idempotent(matches!(tool.effect, Effect::Reads | Effect::Sets))
            .open_world(tool.effect == Effect::Runs);
        rmcp::model::Tool::new(name, description, input_schema)
            .with_title(tool.title)
            .with_annotations(annotations)
    };
    TOOLS.iter().map(describe).collect()
}

pub fn result(ToolResult { text, images, data, is_error, .. }: ToolResult) -> CallToolResult {
    let data = Some(data).filter(|data| !data.is_null());
    // The text of an image that was read only stands in for it.
    let text = (data.is_some() || images.is_empty()).then(|| ContentBlock::text(text));
    let image = |Image { mime, data, .. }| ContentBlock::Image(ImageContent::new(data, mime));
    let mut result =
        CallToolResult::success(text.into_iter().chain(images.into_iter().map(image)).collect());
    (result.structured_content, result.is_error) = (data, Some(is_error));
    // In JSON a control character is six bytes.
    if serde_json::to_vec(&result).is_ok_and(|json| json.len() > MAX_RESULT_BYTES) {
        result.structured_content = None;
        result.content.push(ContentBlock::text("(the structured content is too large to send)"));
    }
    result
}
