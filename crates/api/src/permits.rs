//! Permits and blocks: the reasons that Links are open, and that they are not.

use serde::{Deserialize, Serialize};

use smm_model::access::{Block, Decision, Pattern, Permit, Selector};
use utoipa::{IntoParams, ToSchema};

/// Every permit and block of one Link.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Grounds {
    /// The longest first.
    pub permits: Vec<ListedPermit>,
    pub blocks: Vec<ListedBlock>,
}

/// A row of `GET /api/v1/control/permits`, by source, target and port.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ListedPermit {
    #[serde(flatten)]
    pub permit: Permit,
    /// Whether a block stops it now.
    pub stopped: bool,
    /// In the list of permits: the disables that stop a part of one that opens more than one port or Link.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<Pattern>,
}

/// A row of `GET /api/v1/control/blocks`, oldest first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ListedBlock {
    #[serde(flatten)]
    pub block: Block,
    /// The command that lifts it.
    pub undo: String,
}

/// The query of `GET /api/v1/control/permits` and `GET /api/v1/control/blocks`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct NodeFilter {
    /// Those that bear on these nodes, at either end.
    pub node_id: Option<Selector>,
    pub limit: Option<u32>,
    /// From the `Link` header of the page before.
    pub cursor: Option<u64>,
}

impl From<&Decision<'_>> for Grounds {
    fn from(Decision { permits, blocks, partial_blocks, .. }: &Decision<'_>) -> Self {
        let listed = |permit: &&Permit| ListedPermit {
            stopped: blocks.iter().any(|block| block.stops(permit)),
            permit: (*permit).clone(),
            except: Vec::new(),
        };
        Self {
            permits: permits.iter().map(listed).collect(),
            blocks: blocks
                .iter()
                .chain(partial_blocks)
                .map(|block| (*block).clone().into())
                .collect(),
        }
    }
}

impl From<Block> for ListedBlock {
    fn from(block: Block) -> Self {
        Self { undo: block.undo(), block }
    }
}
