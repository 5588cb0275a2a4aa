"""Lists the names that `disabled_optimizers` takes in 1.15 to 1.32. A release ignores a name it lacks."""

from __future__ import annotations

from harness.frameworks.settings import Passes

REWRITE_RULES = """
CastChainElimination CastElimination ClipQuantRewrite ConvAddFusion ConvBNFusion ConvMulFusion DivMulFusion
EliminateDropout EliminateIdentity EliminateSlice ExpandElimination FuseReluClip GemmSumFusion
GemmTransposeFusion LabelEncoderFusion MatMul_BatchNormalization_Fusion NoopElimination NotWhereFusion
Pad_Fusion PreShapeNodeElimination ReluQuantRewrite UnsqueezeElimination
"""
TRANSFORMERS = """
AttentionFusion Avx2WeightS8ToU8Transformer BiasDropoutFusion BiasGeluFusion BiasSkipLayerNormFusion
BiasSoftmaxFusion ConvActivationFusion ConvAddActivationFusion DoubleQDQPairsRemover DQMatMulNBitsFusion
DynamicQuantizeMatMulFusion EmbedLayerNormFusion FastGeluFusion FuseFp16InitializerToFp32NodeTransformer
GatherSliceToSplitFusion GatherToSliceFusion GatherToSplitFusion GeluFusion GeluFusionL1 GeluFusionL2
GemmActivationFusion GroupQueryAttentionFusion LayerNormFusion LayerNormFusionL1 LayerNormFusionL2
MatMulActivationFusion MatMulAddFusion MatMulIntegerToFloatFusion MatMulNBitsFusion MatMulScaleFusion
MatmulTransposeFusion NchwcTransformer NhwcTransformer QDQFinalCleanupTransformer QDQSelectorActionTransformer
QuickGeluFusion ReshapeFusion SimplifiedLayerNormFusion SkipLayerNormFusion SliceConcatToSpaceToDepthFusion
SwiGluFusion TransposeOptimizer TransposeOptimizer_CPUExecutionProvider WeightBiasQuantization WhereDummyDq
"""

PASSES = Passes(
    key="disabled_optimizers",
    logged_as=r"(?:GraphTransformer|Applying graph transformer) (\w+)",
    all_off="graph_optimization_level",
    logging={"log_severity_level": "1"},
    known=(*TRANSFORMERS.split(), *REWRITE_RULES.split()),
    enablers=(
        "ConstantFolding",
        "CommonSubexpressionElimination",
        "ConstantSharing",
        "QDQPropagationTransformer",
        "QDQS8ToU8Transformer",
        "EliminateIdentity",
        "EliminateDropout",
        "CastElimination",
        "NoopElimination",
    ),
    groups=("Level1_RuleBasedTransformer", "Level2_RuleBasedTransformer"),
)
